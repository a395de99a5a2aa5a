//! Errors on their way from an executor to the client. Ballista carries only their text.
//!
//! So a scan's error goes inside its own message, in hex, after a marker that the client drew
//! at random. No value that another error happens to quote can pass for one.

use arrow::error::ArrowError;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event::Segment;
use serde::{Deserialize, Serialize};

use super::{Cluster, wire};
use crate::error::{Damage, Error, ErrorKind, Subject};

/// All that a scan can fail with, in the order in which they are numbered.
const KINDS: [ErrorKind; 4] =
    [ErrorKind::Other, ErrorKind::Integrity, ErrorKind::Unavailable, ErrorKind::BadInput];

#[derive(Serialize, Deserialize)]
struct Packed {
    scan: u32,
    kind: usize,
    message: String,
    damage: Option<Damaged>,
}

#[derive(Serialize, Deserialize)]
struct Damaged {
    segment: Id,
    problem: String,
    digests: Option<(Digest, Digest)>,
    in_block: bool,
}

pub fn pack(error: &Error, table: &wire::Table) -> Error {
    let damage = error.damage().first().and_then(|damage| {
        let Subject::Segment(path) = &damage.subject else {
            return None;
        };
        Some(Damaged {
            segment: Segment::id_at(path)?,
            problem: damage.problem.to_string(),
            digests: damage.expected.zip(damage.found),
            in_block: damage.is_in_block(),
        })
    });
    let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
    let packed = Packed { scan: table.number, kind, message: error.to_string(), damage };
    let packed = hex::encode(serde_json::to_vec(&packed).unwrap_or_default());
    Error::new(error.kind(), format!("{error} [{} {packed}]", table.marker))
}

/// The error that a scan met, the number of that scan, and the segment if one is damaged.
pub fn unpack(text: &str, marker: &str) -> Option<(Error, usize, Option<Id>)> {
    let (packed, _) = text.split_once(&format!("[{marker} "))?.1.split_once(']')?;
    let packed: Packed = serde_json::from_slice(&hex::decode(packed).ok()?).ok()?;
    let Some(Damaged { segment, problem, digests, in_block }) = packed.damage else {
        let error = Error::new(*KINDS.get(packed.kind)?, packed.message);
        return Some((error.within("on an executor"), packed.scan as usize, None));
    };
    let damage = Damage::new(Subject::Segment(Segment::path_of(segment).into()), problem);
    let damage = match digests {
        Some((expected, found)) if in_block => damage.block_digests(expected, found),
        Some((expected, found)) => damage.digests(expected, found),
        None => damage,
    };
    Some((damage.into(), packed.scan as usize, Some(segment)))
}

/// Any other failure of a job, sorted by Ballista's words for it.
pub fn of_ballista(text: &str, cluster: &Cluster) -> Error {
    let after = |words: &str| text.split_once(words).map(|(_, rest)| rest.trim());
    let in_query = after("runtime execution error: ").or(after("Error planning job"));
    let (kind, message) = if let Some(cause) = in_query {
        let (kind, cause) = root_of(cause);
        (kind, format!("the query failed on the cluster at {cluster}: {}", words_of(cause)))
    } else if let Some(cause) = after("failed: DataFusion error: ") {
        let is_engine_s =
            ["Internal", "IO", "External", "Resources"].map(|of| cause.starts_with(of));
        let kind = if is_engine_s.contains(&true) { ErrorKind::Other } else { ErrorKind::BadInput };
        (kind, format!("the scheduler at {cluster} can't plan the query: {cause}"))
    } else if let Some(cause) = after("Could not parse plan: ") {
        let cause = cause.split("\", metadata").next().unwrap_or(cause);
        let lack = "it may lack ledgerlake's codecs, or a function that the query calls";
        (
            ErrorKind::Other,
            format!("the scheduler at {cluster} can't read the plan; {lack}: {cause}"),
        )
    } else if after("rejected by executor").is_some() {
        let lack = "it may lack ledgerlake's codecs or a function, or be of another release";
        (ErrorKind::Other, format!("an executor of {cluster} refused its task; {lack}"))
    } else if let Some(cause) = after("message length too large") {
        let cause = cause.split('"').next().unwrap_or(cause);
        (ErrorKind::Other, format!("a message is too large for the cluster at {cluster}{cause}"))
    } else if after("ConnectionRefused").or(after("hyper::Error")).is_some() {
        (ErrorKind::Unavailable, format!("the scheduler at {cluster}, or an executor, is down"))
    } else {
        (
            ErrorKind::Unavailable,
            format!("the cluster at {cluster} didn't finish the query: {text}"),
        )
    };
    Error::new(kind, message)
}

/// The kind and the words of an error in Rust's debug spelling, such as `Shared(Plan("…"))`.
/// Only the variants before the first quote decide, since what follows may be a user's text.
fn root_of(mut error: &str) -> (ErrorKind, &str) {
    const WRAPPERS: [&str; 4] = ["DataFusionError(", "Shared(", "External(", "ArrowError("];
    let mut wrapper = "";
    while let Some(outer) = WRAPPERS.iter().find(|outer| error.starts_with(**outer)) {
        let inner = &error[outer.len()..];
        (wrapper, error) = (outer, inner.strip_suffix(')').unwrap_or(inner));
    }
    let variants = error.split('"').next().unwrap_or_default();
    let is_of = |names: &[&str]| names.iter().any(|name| variants.contains(name));
    // Rows that break off on their way from another executor give an `IpcError`.
    let kind = if is_of(&["Grpc", "Tonic", "FetchFailed", "IpcError"]) {
        ErrorKind::Unavailable
    } else if wrapper == "External("
        || is_of(&["Internal", "IoError", "Join", "External", "ResourcesExhausted"])
    {
        ErrorKind::Other
    } else {
        ErrorKind::BadInput
    };
    (kind, error)
}

/// The text of `Variant("text")`, or else all of it.
fn words_of(error: &str) -> String {
    let text = error.split_once('(').and_then(|(_, rest)| {
        serde_json::Deserializer::from_str(rest).into_iter::<String>().next()?.ok()
    });
    match text {
        _ if error.starts_with("DivideByZero") => ArrowError::DivideByZero.to_string(),
        Some(text) => text,
        None => error.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_stream_isn_t_the_query_s_fault_unless_the_query_only_quotes_one() {
        let kind = |error: ArrowError| {
            root_of(&format!("{:?}", datafusion::error::DataFusionError::from(error))).0
        };
        assert_eq!(kind(ArrowError::IpcError("broken pipe".into())), ErrorKind::Unavailable);
        assert_eq!(kind(ArrowError::CastError("IpcError".into())), ErrorKind::BadInput);
    }

    #[test]
    fn an_error_comes_back_whole_but_only_under_its_marker() {
        let table = wire::Table { marker: "abc".to_owned(), number: 2, ..wire::Table::default() };
        let damage =
            Damage::new(Subject::Segment(Segment::path_of(Id([7; 16])).into()), "has \"changed\"]");
        let (expected, found) = (Digest([1; 32]), Digest([2; 32]));
        for damage in [damage.clone().block_digests(expected, found), damage] {
            let text = format!("{:?}", format!("{:?}", pack(&damage.clone().into(), &table)));
            let (error, scan, segment) = unpack(&text, "abc").unwrap();
            assert_eq!((error.damage(), scan, segment), (&[damage][..], 2, Some(Id([7; 16]))));
            assert!(unpack(&text, "abd").is_none());
        }
        for kind in KINDS {
            let text = pack(&Error::new(kind, "words"), &table).to_string();
            assert_eq!(unpack(&text, "abc").unwrap().0.kind(), kind);
        }
    }
}
