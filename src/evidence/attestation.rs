//! What third parties say of when an anchor existed: a time-stamping authority, or a quorum of witnesses.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, SecondsFormat, Utc};
use ledgerlake_core::proof::{self as core, Anchor};

use super::timestamp::{Flaw, Token, TsaCertificate};
use crate::error::{Damage, Error, Result, Subject};

/// The public key of a [witness](https://c2sp.org/tlog-witness). It prints, and parses, as `NAME+ID+BASE64`.
///
/// [`AnchorOptions`](crate::AnchorOptions) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WitnessKey(core::WitnessKey);

impl FromStr for WitnessKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(text.parse()?))
    }
}

impl fmt::Display for WitnessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The checked word of a third party that a ledger's first events existed by some time.
///
/// [`AnchorOptions`](crate::AnchorOptions) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attestation {
    /// The newest of those events.
    pub last_event: u64,
    /// That time, with any margin of error added.
    pub existed_by: DateTime<Utc>,
    /// The subject of the time-stamping authority's certificate, if it is a timestamp.
    pub authority: Option<String>,
    /// Otherwise the names of the witnesses.
    pub witnesses: Vec<String>,
    /// The earliest time that a timestamp can stand for.
    pub(crate) earliest: Option<DateTime<Utc>>,
}

impl fmt::Display for Attestation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.existed_by.to_rfc3339_opts(SecondsFormat::AutoSi, true);
        write!(f, "events 0 to {} existed by {time}, ", self.last_event)?;
        match &self.authority {
            Some(name) => write!(f, "says the time-stamping authority {name}"),
            None => write!(f, "as witnessed by {}", self.witnesses.join(", ")),
        }
    }
}

/// The third parties that a reader trusts.
#[derive(Clone, Debug, Default)]
pub struct Attesters {
    pub authorities: Vec<TsaCertificate>,
    pub witnesses: Vec<WitnessKey>,
    /// Otherwise all of them.
    pub quorum: Option<usize>,
}

fn refusal(problem: impl Into<String>) -> Error {
    Damage::new(Subject::Anchor, problem).into()
}

impl Attesters {
    /// What they say of some anchors. If any authority is trusted, one of the anchors must have a timestamp,
    /// and if any witness is, one must have the quorum.
    pub fn check(&self, anchors: &[&Anchor]) -> Result<Vec<Attestation>> {
        let (witnesses, mut found) = (self.distinct_witnesses(), Vec::new());
        let quorum = self.quorum.unwrap_or(witnesses.len());
        if self.quorum.is_some() && !(1..=witnesses.len()).contains(&quorum) {
            return Err(Error::bad_input(format!(
                "a quorum of {quorum} doesn't fit the number of different witnesses that are trusted, {}",
                witnesses.len()
            )));
        }
        if anchors.is_empty() && (quorum > 0 || !self.authorities.is_empty()) {
            return Err(Error::bad_input(
                "timestamps and cosignatures are of an anchor, so give one with --anchor",
            ));
        }
        if !self.authorities.is_empty() {
            for anchor in anchors {
                let stamped = anchor.timestamp().map(|reply| self.timestamp_of(anchor, reply));
                let flawed = |Flaw(flaw)| refusal(format!("has a timestamp that {flaw}"));
                found.extend(stamped.transpose().map_err(flawed)?);
            }
            if found.is_empty() {
                return Err(refusal("has no timestamp, which would lie beside it as FILE.tsr"));
            }
        }
        let mut most = 0;
        for anchor in anchors.iter().filter(|_| quorum > 0) {
            let mut times = Vec::new();
            for key in &witnesses {
                times.extend(anchor.cosigned_at(key)?.map(|time| (time, key.name().to_owned())));
            }
            times.sort_unstable();
            most = most.max(times.len());
            // No fewer than the quorum are believed, for the time too. Theirs is cut to seconds.
            let time = times
                .get(quorum - 1)
                .and_then(|it| DateTime::from_timestamp(it.0.checked_add(1)?, 0));
            found.extend(time.map(|existed_by| Attestation {
                last_event: anchor.last_event(),
                existed_by,
                authority: None,
                witnesses: times.into_iter().take(quorum).map(|it| it.1).collect(),
                earliest: None,
            }));
        }
        match quorum > 0 && found.iter().all(|it| it.authority.is_some()) {
            true => Err(refusal(format!(
                "is cosigned by {most} of the trusted witnesses, but needs {quorum}"
            ))),
            false => Ok(found),
        }
    }

    fn distinct_witnesses(&self) -> Vec<&core::WitnessKey> {
        let mut distinct = Vec::<&core::WitnessKey>::new();
        for WitnessKey(key) in &self.witnesses {
            distinct.extend(distinct.iter().all(|it| !it.is_same(key)).then_some(key));
        }
        distinct
    }

    fn timestamp_of(&self, anchor: &Anchor, reply: &[u8]) -> Result<Attestation, Flaw> {
        let token = Token::parse(reply)?;
        token.check_is_for(anchor.spellings())?;
        Ok(Attestation {
            last_event: anchor.last_event(),
            existed_by: token.times[1],
            authority: Some(token.authority(&self.authorities)?),
            witnesses: Vec::new(),
            earliest: Some(token.times[0]),
        })
    }
}
