//! An anchor: a checkpoint of a ledger's Merkle tree, and any signatures under it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::merkle::Head;
use super::text;
use super::witness::WitnessKey;
use crate::digest::{Digest, Id};
use crate::error::{Damage, Error, Mismatch, Result, Subject};
use crate::event::{Link, PublicKey, SigningKey};

const ORIGIN: &str = "ledgerlake/";
const DASH: &str = "\u{2014} ";
const MAX_SIGNATURES: usize = 100;

/// A short statement of a ledger's size and root hash, to keep outside the table.
///
/// A ledger that was cut off or rewritten no longer extends it. It prints, and parses,
/// as a [C2SP checkpoint](https://c2sp.org/tlog-checkpoint).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anchor {
    table: Id,
    size: u64,
    root: Digest,
    /// What is signed. Another tool may have added lines to our three.
    text: String,
    /// Each key's name, and its id followed by the signature.
    signatures: Vec<(String, Vec<u8>)>,
    /// An authority's reply, which is no part of the text.
    timestamp: Option<Arc<[u8]>>,
}

impl Anchor {
    /// For the first `size` events, whose tree has this root.
    pub fn of(table: Id, size: u64, root: Digest) -> Self {
        let text = format!("{ORIGIN}{table}\n{size}\n{}\n", text::spell(root));
        Self { table, size, root, text, signatures: Vec::new(), timestamp: None }
    }

    /// The id of its table, in hex.
    pub fn table_id(&self) -> String {
        self.table.to_string()
    }

    /// The number of the newest event that it covers.
    pub fn last_event(&self) -> u64 {
        self.size - 1
    }

    /// Whether both say the same of the same table, whoever signed them.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.table, self.head()) == (other.table, other.head())
    }

    pub fn root(&self) -> Digest {
        self.root
    }

    pub fn timestamp(&self) -> Option<&[u8]> {
        self.timestamp.as_deref()
    }

    #[must_use]
    pub fn with_timestamp(self, reply: Arc<[u8]>) -> Self {
        Self { timestamp: Some(reply), ..self }
    }

    /// Its text as it has been, from before its first signature on. A timestamp may be of any.
    pub fn spellings(&self) -> impl Iterator<Item = String> {
        let with = |count| Self { signatures: self.signatures[..count].to_vec(), ..self.clone() };
        (0..=self.signatures.len()).rev().map(move |count| with(count).to_string())
    }

    /// A signed anchor with these further lines of signatures. `None` unless they are that.
    pub fn with_signatures(&self, lines: &str) -> Option<Self> {
        let more = format!("{self}{lines}").parse::<Self>().ok();
        more.filter(|more| more.signatures.len() > self.signatures.len())
    }

    /// When a witness says that it cosigned it, in seconds since 1970. A bad cosignature is refused.
    pub fn cosigned_at(&self, key: &WitnessKey) -> Result<Option<i64>, Damage> {
        let own = self.signatures.iter().filter(|(name, _)| name == key.name());
        let own = own.filter_map(|(_, bytes)| bytes.strip_prefix(&key.id()));
        let times: Option<Vec<_>> = own.map(|it| key.cosigned_at(&self.text, it)).collect();
        let problem = || format!("has changed since the witness {} cosigned it", key.name());
        Ok(times.ok_or_else(|| Damage::new(Subject::Anchor, problem()))?.into_iter().min())
    }

    pub(super) fn head(&self) -> Head<'_> {
        (self.size, &self.root.0)
    }

    /// The same anchor with a signature by `key`, as a [signed note](https://c2sp.org/signed-note).
    #[must_use]
    pub fn signed(mut self, key: &SigningKey) -> Self {
        let public = key.public_key();
        let signature = [&public.id()[..], &key.sign(self.text.as_bytes())].concat();
        let line = (public.name().to_owned(), signature);
        if !self.signatures.contains(&line) {
            self.signatures.push(line);
        }
        self
    }

    pub fn is_signed(&self) -> bool {
        !self.signatures.is_empty()
    }

    /// Gives the position of one of `trusted` that has signed it, or refuses.
    pub fn check_signed<'a>(
        &self,
        trusted: impl IntoIterator<Item = &'a PublicKey>,
    ) -> Result<usize> {
        self.signer_among(trusted)?.ok_or_else(|| {
            let why = if self.is_signed() { "by a trusted key" } else { "at all" };
            Damage::new(Subject::Anchor, format!("isn't signed {why}")).into()
        })
    }

    /// Signatures by other keys are ignored, but a bad one by any of these is refused.
    pub fn signer_among<'a>(
        &self,
        keys: impl IntoIterator<Item = &'a PublicKey>,
    ) -> Result<Option<usize>, Damage> {
        let mut signer = None;
        for (position, key) in keys.into_iter().enumerate() {
            let own = self.signatures.iter().filter(|(name, _)| name == key.name());
            for signature in own.filter_map(|(_, bytes)| bytes.strip_prefix(&key.id())) {
                let holds = |signature| key.has_signed(self.text.as_bytes(), signature);
                if !signature.try_into().is_ok_and(holds) {
                    let problem = format!("has changed since the key {} signed it", key.name());
                    return Err(Damage::new(Subject::Anchor, problem));
                }
                signer = signer.or(Some(position));
            }
        }
        Ok(signer)
    }

    /// Refuses a ledger that doesn't extend it. `root` is that of as many of its events as this covers.
    pub fn check(&self, newest: Option<Link>, root: Option<Digest>) -> Result<(), Damage> {
        let (ours, last) = (self.table, self.last_event());
        let (mismatch, problem) = match newest {
            None => (
                Mismatch::CutOff,
                format!("was cut off: there is none here, but the anchor covers event {last}"),
            ),
            Some(Link { table, .. }) if table != ours => (
                Mismatch::AnotherTable,
                format!("is another table's: its id is {table}, but the anchor is for {ours}"),
            ),
            Some(Link { event, .. }) if event < last => (
                Mismatch::CutOff,
                format!(
                    "was cut off: it ends at event {event}, but the anchor covers event {last}"
                ),
            ),
            Some(_) if root != Some(self.root) => (
                Mismatch::Forked,
                format!(
                    "has forked from the anchor: event {last}, or an earlier one, was rewritten"
                ),
            ),
            Some(_) => return Ok(()),
        };
        Err(Damage::ledger(mismatch, problem))
    }

    pub(super) fn parse(note: &str) -> Result<Self, String> {
        let (text, signatures) = note.split_at(note.find("\n\n").map_or(note.len(), |at| at + 1));
        let mut lines = text.lines();
        let table = lines.next().and_then(|origin| Id::parse(origin.strip_prefix(ORIGIN)?));
        let table = table.ok_or(format!("its first line isn't {ORIGIN} and a table's id"))?;
        let size = lines.next().and_then(text::number).filter(|&size| size > 0);
        let size = size.ok_or("its second line isn't a count of events")?;
        let root = lines.next().and_then(text::hash);
        let root = root.ok_or("its third line isn't a hash in base64")?;
        let signature = |line: &str| {
            let (name, bytes) = line.strip_prefix(DASH)?.split_once(' ')?;
            Some((name.to_owned(), BASE64_STANDARD.decode(bytes).ok()?))
        };
        let signatures: Option<Vec<_>> = signatures.lines().skip(1).map(signature).collect();
        let signatures = signatures.ok_or("a line after the empty one isn't a signature")?;
        if signatures.len() > MAX_SIGNATURES {
            return Err(format!("it is past the limit of {MAX_SIGNATURES} signatures"));
        }
        Ok(Self { table, size, root, text: text.to_owned(), signatures, timestamp: None })
    }
}

impl FromStr for Anchor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let anchor = text::normalised(text).and_then(|note| Self::parse(&note));
        anchor.map_err(|problem| Error::bad_input(format!("that isn't an anchor: {problem}")))
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.text, if self.is_signed() { "\n" } else { "" })?;
        self.signatures.iter().try_for_each(|(name, signature)| {
            writeln!(f, "{DASH}{name} {}", BASE64_STANDARD.encode(signature))
        })
    }
}

impl Serialize for Anchor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Anchor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
