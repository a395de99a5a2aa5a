//! Has third parties vouch for a ledger, and holds its times against theirs.

use chrono::TimeDelta;
use ledgerlake_core::proof::{Anchor, Proof};

use super::Log;
use super::windows::Windows;
use crate::error::{Damage, Error, ErrorKind, Mismatch, Result};
use crate::evidence::{AnchorOptions, Answer, Attestation, Service};

/// For a writer's clock, and for a commit between making an anchor and getting its timestamp.
const LEEWAY: TimeDelta = TimeDelta::minutes(5);
/// Others may be sending a witness newer anchors.
const MAX_REQUESTS: usize = 4;

impl Windows {
    /// Times increase, so the events on both sides of an anchor's end stand for all.
    pub async fn check_times(&self, attested: &Attestation) -> Result<()> {
        let misdated = |problem| Err(Damage::ledger(Mismatch::Misdated, problem).into());
        let (last, next) = (self.at(attested.last_event).await?.get(), attested.last_event + 1);
        let time = last
            .body
            .info
            .source
            .as_ref()
            .map_or(last.body.time, |it| it.imported_at.max(last.body.time));
        if time.utc() - attested.existed_by > LEEWAY {
            let event = last.body.event;
            return misdated(format!(
                "has a false time: event {event} claims {time}, but {attested}"
            ));
        }
        let Some(earliest) = attested.earliest.filter(|_| next < self.next_event()) else {
            return Ok(());
        };
        let body = &self.at(next).await?.get().body;
        if earliest - body.time.utc() <= LEEWAY {
            return Ok(());
        }
        let claim = format!(
            "event {next} claims {}, but wasn't in the anchor that got its timestamp at {}",
            body.time,
            earliest.format("%Y-%m-%dT%H:%M:%SZ")
        );
        if body.info.source.as_ref().is_some_and(|it| earliest - it.imported_at.utc() <= LEEWAY) {
            tracing::warn!("{claim}; it says that it was imported, with its source's time");
            return Ok(());
        }
        misdated(format!("has a backdated event, unless that anchor was out of date: {claim}"))
    }
}

impl Log {
    /// The timestamp comes last, so that it is of the anchor's whole text.
    pub async fn attest(&self, plain: Anchor, options: &AnchorOptions) -> Result<Anchor> {
        let authority =
            options.authority.as_ref().map(|url| Service::at(url, "time-stamping authority"));
        let witnesses = options.witnesses.iter().map(|url| Service::at(url, "witness"));
        let (authority, witnesses) =
            (authority.transpose()?, witnesses.collect::<Result<Vec<_>>>()?);
        if !witnesses.is_empty() && !plain.is_signed() {
            return Err(Error::bad_input("a witness takes only a signed anchor; give --sign-key"));
        }
        let (mut anchor, mut failures) = (plain.clone(), Vec::new());
        for witness in &witnesses {
            match self.cosigned(witness, &plain, &anchor).await {
                Ok(cosigned) => anchor = cosigned,
                Err(error) if error.kind() == ErrorKind::Integrity => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        let fatal = failures.pop_if(|_| anchor == plain);
        failures.iter().for_each(|failure| tracing::warn!("{failure}"));
        fatal.map_or(Ok(()), Err)?;
        if let Some(authority) = authority {
            anchor = authority.timestamp(anchor).await?;
        }
        for attested in options.attesters.check(&[&anchor])? {
            self.check_times(&attested).await?;
        }
        Ok(anchor)
    }

    /// A witness answers a first request with the size that it has seen, unless that is none.
    async fn cosigned(&self, witness: &Service, plain: &Anchor, onto: &Anchor) -> Result<Anchor> {
        let (mut proof, mut size) = (Proof::first(plain), 0);
        for _ in 0..MAX_REQUESTS {
            size = match witness.add_checkpoint(&proof, onto).await? {
                Answer::Cosigned(anchor) => return Ok(anchor),
                Answer::HasSeen(seen) if seen == size => {
                    return Err(witness.objection(Mismatch::Forked, "it has other events"));
                }
                Answer::HasSeen(seen) => seen,
            };
            if size > plain.last_event() + 1 {
                return Err(match self.ensure_loaded(size - 1).await? {
                    true => witness.failure("has seen a newer anchor; make a new one"),
                    false => witness.objection(Mismatch::CutOff, &format!("it has {size} events")),
                });
            }
            proof = self.prove_from_size(size, plain).await?;
        }
        Err(witness.failure("kept getting other anchors of this table"))
    }
}
