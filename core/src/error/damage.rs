//! What an integrity error found.

use std::fmt;
use std::ops::RangeInclusive;

use crate::digest::Digest;

/// What failed a check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// The event with this number.
    Event(u64),
    /// The segment at this path inside the table, such as `data/<id>.parquet`.
    Segment(Box<str>),
    /// The pack at this path inside the table, such as `_packs/<first>-<last>.jsonl`.
    Pack(Box<str>),
    /// The file of an Iceberg mirror at this path inside the table.
    Mirror(Box<str>),
    /// Another file that was handed over, such as a result or an export's `rows.parquet`.
    File(Box<str>),
    /// The whole ledger, which isn't the one that an anchor or a trusted key calls for.
    Ledger(Mismatch),
    /// An anchor, whose signatures don't hold.
    Anchor,
    /// A proof, which doesn't show what it claims.
    Proof,
    /// A receipt, whose points aren't those that its statement reads.
    Receipt,
}

impl Subject {
    /// A word for scripts: `event`, `segment`, `pack`, `mirror`, `file`, `anchor`, `proof` or `receipt`, or for the
    /// ledger `cut_off`, `forked`, `another_table`, `untrusted` or `misdated`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Event(_) => "event",
            Self::Segment(_) => "segment",
            Self::Pack(_) => "pack",
            Self::Mirror(_) => "mirror",
            Self::File(_) => "file",
            Self::Ledger(Mismatch::Misdated) => "misdated",
            Self::Ledger(Mismatch::CutOff) => "cut_off",
            Self::Ledger(Mismatch::Forked) => "forked",
            Self::Ledger(Mismatch::AnotherTable) => "another_table",
            Self::Ledger(Mismatch::Untrusted) => "untrusted",
            Self::Anchor => "anchor",
            Self::Proof => "proof",
            Self::Receipt => "receipt",
        }
    }

    /// Its number, if it is an event.
    pub fn event(&self) -> Option<u64> {
        if let Self::Event(number) = self { Some(*number) } else { None }
    }

    /// Its path inside the table, if it is a file.
    pub fn path(&self) -> Option<&str> {
        if let Self::Segment(path) | Self::Pack(path) | Self::Mirror(path) | Self::File(path) = self
        {
            Some(path)
        } else {
            None
        }
    }
}

/// How a ledger differs from the one that a reader expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mismatch {
    /// It has fewer events than the anchor covers. Those that are left may differ too.
    CutOff,
    /// It has other events than the anchor covers.
    Forked,
    /// It has another id than the anchor.
    AnotherTable,
    /// No trusted key has signed any of its events.
    Untrusted,
    /// An event claims a time that a timestamp or the witnesses rule out.
    Misdated,
}

/// One place where what is stored differs from what is on record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The event, segment, pack or other thing.
    pub subject: Subject,
    /// What is wrong with it, in words.
    pub problem: Box<str>,
    /// The digest on record, where two digests disagree.
    pub expected: Option<Digest>,
    /// The digest that was found in its place.
    pub found: Option<Digest>,
    in_block: bool,
    spoils: Option<Box<Spoiled>>,
}

/// The points that can't be read for one piece of damage. A pack spoils none.
///
/// A damaged event spoils every point from it on. It also keeps the table from
/// opening, so the points before it are read from a salvaged copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spoiled {
    /// Reads as of these events, and as of the times at which they were the newest.
    pub events: Vec<RangeInclusive<u64>>,
    /// The first snapshot that holds the segment. Those made from it hold it too,
    /// on any branch, until an event takes it out.
    pub snapshot_id: Option<Digest>,
    /// The tags that hold it.
    pub tags: Vec<String>,
    /// The branches whose heads hold it.
    pub branches: Vec<String>,
}

impl Damage {
    /// To a pack, or to another object that can be made again.
    #[doc(hidden)]
    pub fn copy(path: String, problem: impl fmt::Display) -> Self {
        let problem = format!("is damaged, and can be deleted, since it is only a copy: {problem}");
        Self::new(Subject::Pack(path.into()), problem)
    }

    #[doc(hidden)]
    pub fn mirror(path: String, problem: &str) -> Self {
        let problem = format!("{problem}; delete the folder metadata, and run mirror again");
        Self::new(Subject::Mirror(path.into()), problem)
    }

    #[doc(hidden)]
    pub fn file(path: impl fmt::Display, problem: impl Into<String>) -> Self {
        Self::new(Subject::File(path.to_string().into()), problem)
    }

    /// The points that it spoils, if it was `verify` that found it.
    pub fn spoils(&self) -> Option<&Spoiled> {
        self.spoils.as_deref()
    }

    #[doc(hidden)]
    pub fn is_in_block(&self) -> bool {
        self.in_block
    }

    #[doc(hidden)]
    pub fn spoiling(self, spoiled: Spoiled) -> Self {
        Self { spoils: Some(Box::new(spoiled)), ..self }
    }

    #[doc(hidden)]
    pub fn new(subject: Subject, problem: impl Into<String>) -> Self {
        Self {
            subject,
            problem: problem.into().into(),
            expected: None,
            found: None,
            in_block: false,
            spoils: None,
        }
    }

    #[doc(hidden)]
    pub fn event(number: u64, problem: impl Into<String>) -> Self {
        Self::new(Subject::Event(number), problem)
    }

    pub(crate) fn broken_rule(number: u64, rule: &str) -> Self {
        Self::event(number, format!("breaks a rule: {rule}"))
    }

    #[doc(hidden)]
    pub fn ledger(mismatch: Mismatch, problem: impl Into<String>) -> Self {
        Self::new(Subject::Ledger(mismatch), problem)
    }

    #[doc(hidden)]
    pub fn digests(self, expected: Digest, found: Digest) -> Self {
        Self { expected: Some(expected), found: Some(found), ..self }
    }

    #[doc(hidden)]
    pub fn block_digests(self, expected: Digest, found: Digest) -> Self {
        Self { in_block: true, ..self.digests(expected, found) }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(number) => write!(f, "event {number}"),
            Self::Segment(path) => write!(f, "segment {path}"),
            Self::Pack(path) => write!(f, "pack {path}"),
            Self::Mirror(path) => write!(f, "the mirror's file {path}"),
            Self::File(path) => write!(f, "the file {path}"),
            Self::Ledger(_) => f.write_str("the ledger"),
            Self::Anchor => f.write_str("the anchor"),
            Self::Proof => f.write_str("the proof"),
            Self::Receipt => f.write_str("the receipt"),
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.subject, self.problem)?;
        if let (Some(expected), Some(found)) = (self.expected, self.found) {
            let algorithm = if self.in_block { "BLAKE3" } else { "SHA-256" };
            write!(f, " (expected {algorithm} {expected}, found {found})")?;
        }
        self.spoils.as_ref().map_or(Ok(()), |spoiled| write!(f, "; it spoils {spoiled}"))
    }
}

/// Such as `events 2-5, event 7, tag "q1"`.
impl fmt::Display for Spoiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let events = self.events.iter().map(|events| match events.clone().into_inner() {
            (first, last) if first == last => format!("event {first}"),
            (first, last) => format!("events {first}-{last}"),
        });
        let tags = self.tags.iter().map(|name| format!("tag {name:?}"));
        let branches = self.branches.iter().map(|name| format!("branch {name:?}"));
        let off_main = self.snapshot_id.filter(|_| self.events.is_empty());
        let snapshot = off_main.map(|id| format!("snapshot {id:.12}"));
        let points: Vec<_> = events.chain(snapshot).chain(tags).chain(branches).collect();
        if points.is_empty() { f.write_str("no point") } else { f.write_str(&points.join(", ")) }
    }
}
