//! Proofs that can be checked without the table.

use std::fmt;
use std::str::FromStr;

use super::merkle::{leaf_hash, shows_consistency, shows_inclusion};
use super::{Anchor, MerkleTree, text};
use crate::digest::Digest;
use crate::error::{Damage, Error, Mismatch, Result, Subject};

const INCLUSION: &str = "c2sp.org/tlog-proof@v1";

/// Shows that an event is in an anchor's ledger, or that an anchor extends an older one.
///
/// The first prints as a [C2SP tlog-proof](https://c2sp.org/tlog-proof), and the second as a
/// [witness](https://c2sp.org/tlog-witness) takes it. A proof brings its [`anchor`](Self::anchor)
/// along, so it is worth only as much as your reason to believe that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    claim: Claim,
    hashes: Vec<Digest>,
    anchor: Anchor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Claim {
    /// A proof from another tool may lack the hash.
    Holds {
        event: u64,
        hash: Option<Digest>,
    },
    Extends {
        size: u64,
    },
}

fn fails(problem: String) -> Error {
    Damage::new(Subject::Proof, problem).into()
}

impl Proof {
    pub fn of_event(event: u64, hash: Digest, tree: &MerkleTree, anchor: &Anchor) -> Self {
        let hashes = tree.inclusion(event, anchor.head().0);
        Self { claim: Claim::Holds { event, hash: Some(hash) }, hashes, anchor: anchor.clone() }
    }

    /// What a witness takes that has seen no events of the table. It shows nothing.
    pub fn first(anchor: &Anchor) -> Self {
        Self { claim: Claim::Extends { size: 0 }, hashes: Vec::new(), anchor: anchor.clone() }
    }

    /// From the first `size` events, which the anchor covers.
    pub fn of_extension(size: u64, tree: &MerkleTree, anchor: &Anchor) -> Self {
        if size == 0 {
            return Self::first(anchor);
        }
        let hashes = tree.consistency(size, anchor.head().0);
        Self { claim: Claim::Extends { size }, hashes, anchor: anchor.clone() }
    }

    /// The anchor that it leads to.
    pub fn anchor(&self) -> &Anchor {
        &self.anchor
    }

    /// The hash that it claims an event has, for [`check_event`](Self::check_event).
    pub fn event_hash(&self) -> Option<Digest> {
        match self.claim {
            Claim::Holds { hash, .. } => hash,
            Claim::Extends { .. } => None,
        }
    }

    /// The [last event](Anchor::last_event) of the older anchor, if it is about one.
    pub fn extends_event(&self) -> Option<u64> {
        match self.claim {
            Claim::Holds { .. } => None,
            Claim::Extends { size } => size.checked_sub(1),
        }
    }

    pub fn is_first(&self) -> bool {
        self.claim == Claim::Extends { size: 0 }
    }

    fn slices(&self) -> Vec<&[u8]> {
        self.hashes.iter().map(|hash| &hash.0[..]).collect()
    }

    /// Checks that its anchor says the same as `own`.
    pub fn check_leads_to(&self, own: &Anchor) -> Result<()> {
        self.check_table(own)?;
        let (ours, theirs) = (self.anchor.last_event(), own.last_event());
        if ours != theirs {
            return Err(fails(format!("leads to an anchor through event {ours}, not {theirs}")));
        }
        if self.anchor.agrees_with(own) {
            return Ok(());
        }
        let problem = "has forked: the proof's anchor has another root than the one given";
        Err(Damage::ledger(Mismatch::Forked, problem).into())
    }

    fn check_table(&self, given: &Anchor) -> Result<()> {
        let (ours, theirs) = (self.anchor.table_id(), given.table_id());
        if ours == theirs {
            return Ok(());
        }
        let problem = format!("is another table's: the proof is for {ours}, not {theirs}");
        Err(Damage::ledger(Mismatch::AnotherTable, problem).into())
    }

    /// Checks that an event with this hash is in the anchor's ledger, and gives its number.
    pub fn check_event(&self, hash: Digest) -> Result<u64> {
        let Claim::Holds { event, .. } = self.claim else {
            return Err(Error::bad_input("the proof is about an older anchor, not an event"));
        };
        if shows_inclusion(&self.slices(), event, &leaf_hash(hash).0, self.anchor.head()) {
            return Ok(event);
        }
        Err(fails(format!("doesn't show that its anchor's event {event} has the hash {hash}")))
    }

    /// Checks that the anchor's ledger starts with the events that `older` covers.
    pub fn check_extends(&self, older: &Anchor) -> Result<()> {
        let Some(last) = self.extends_event() else {
            return Err(Error::bad_input("the proof isn't about an older anchor"));
        };
        self.check_table(older)?;
        if last != older.last_event() {
            let given = older.last_event();
            return Err(fails(format!("starts from an anchor through event {last}, not {given}")));
        }
        if shows_consistency(&self.slices(), older.head(), self.anchor.head()) {
            return Ok(());
        }
        Err(fails(format!(
            "doesn't show that its anchor extends the one through event {last}: \
             the ledger has forked, or the proof was changed"
        )))
    }

    fn parse(proof: &str) -> Result<Self, String> {
        let (head, anchor) = proof.split_once("\n\n").unwrap_or((proof, ""));
        let mut lines = head.lines().peekable();
        let mut after = |start: &str| {
            lines.next_if(|line| line.starts_with(start)).map(|line| &line[start.len()..])
        };
        let claim = if after(INCLUSION) == Some("") {
            let hash = after("extra ").and_then(text::hash);
            let event = after("index ").and_then(text::number).ok_or("it has no index")?;
            Claim::Holds { event, hash }
        } else {
            let size = after("old ").and_then(text::number);
            let unknown = format!("it starts with neither {INCLUSION} nor an older size");
            Claim::Extends { size: size.ok_or(unknown)? }
        };
        let hashes: Option<_> = lines.map(text::hash).collect();
        let hashes = hashes.ok_or("a line before the empty one isn't a hash in base64")?;
        let anchor =
            Anchor::parse(anchor).map_err(|problem| format!("in its anchor, {problem}"))?;
        Ok(Self { claim, hashes, anchor })
    }
}

impl FromStr for Proof {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let proof = text::normalised(text).and_then(|proof| Self::parse(&proof));
        proof.map_err(|problem| Error::bad_input(format!("that isn't a proof: {problem}")))
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.claim {
            Claim::Holds { event, hash } => {
                let extra = hash.map(|hash| format!("extra {}\n", text::spell(hash)));
                writeln!(f, "{INCLUSION}\n{}index {event}", extra.unwrap_or_default())?;
            }
            Claim::Extends { size } => writeln!(f, "old {size}")?,
        }
        self.hashes.iter().try_for_each(|&hash| writeln!(f, "{}", text::spell(hash)))?;
        write!(f, "\n{}", self.anchor)
    }
}
