//! Asking a time-stamping authority or a witness. Only the address that the user gave is contacted.

use ledgerlake_core::proof::{Anchor, Proof};
use url::Url;

use super::attestation::{Attesters, WitnessKey};
use super::timestamp::{Flaw, Token, TsaCertificate, request};
use crate::error::{Damage, Error, ErrorKind, Mismatch, Result};

/// Who is to vouch for a new anchor. Asking them needs the cargo feature `attest`.
///
/// ```no_run
/// use ledgerlake::{AnchorOptions, AppendableTable, TsaCertificate, WitnessKey};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let authority = TsaCertificate::parse(&std::fs::read("authority.pem")?)?;
/// let witness: WitnessKey = std::fs::read_to_string("witness.pub")?.parse()?;
/// let key = std::fs::read_to_string("ops.key")?.parse()?;
/// let trades = AppendableTable::builder("trades").sign_key(key).open().await?;
/// let options =
///     AnchorOptions::new().timestamp("https://tsa.example.org").witness("https://witness.example.org");
/// let anchor = trades.anchor_with(options).await?;
///
/// let auditor = AppendableTable::builder("trades").trust_tsa(authority).trust_witness(witness);
/// for attestation in auditor.anchor(anchor).verify().await?.attestations {
///     println!("{attestation}");
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AnchorOptions {
    pub(crate) authority: Option<String>,
    pub(crate) witnesses: Vec<String>,
    pub(crate) attesters: Attesters,
}

impl AnchorOptions {
    /// Nobody.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gets an RFC 3161 token from the authority at this URL.
    pub fn timestamp(self, url: impl Into<String>) -> Self {
        Self { authority: Some(url.into()), ..self }
    }

    /// Gets a cosignature from the witness at this URL, and from any other that was given. One that
    /// can't be reached is only a warning, as long as another cosigns.
    pub fn witness(mut self, url: impl Into<String>) -> Self {
        self.witnesses.push(url.into());
        self
    }

    /// Refuses a new anchor that a reader with [this](crate::TableBuilder::trust_tsa) would refuse.
    pub fn trust_tsa(mut self, certificate: TsaCertificate) -> Self {
        self.attesters.authorities.push(certificate);
        self
    }

    /// The same for [a witness](crate::TableBuilder::trust_witness).
    pub fn trust_witness(mut self, key: WitnessKey) -> Self {
        self.attesters.witnesses.push(key);
        self
    }

    /// The same for [their quorum](crate::TableBuilder::witness_quorum).
    pub fn witness_quorum(mut self, quorum: usize) -> Self {
        self.attesters.quorum = Some(quorum);
        self
    }
}

pub struct Service {
    url: Url,
    /// Without any password.
    name: String,
}

/// What a witness answers.
pub enum Answer {
    Cosigned(Anchor),
    /// The request must start from the number of events that it has seen.
    HasSeen(u64),
}

impl Service {
    pub fn at(url: &str, role: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| {
            Error::bad_input(format!("the address of a {role} starts with https:// or http://"))
        })?;
        Ok(Self { name: format!("the {role} at {}", url.origin().ascii_serialization()), url })
    }

    pub fn failure(&self, problem: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Other, format!("{} {problem}", self.name))
    }

    pub fn objection(&self, mismatch: Mismatch, problem: &str) -> Error {
        Damage::ledger(mismatch, format!("isn't the one that {} has seen: {problem}", self.name))
            .into()
    }

    fn unexpected(&self, status: u16) -> Error {
        let kind =
            if status >= 500 || status == 429 { ErrorKind::Unavailable } else { ErrorKind::Other };
        Error::new(kind, format!("{} answered with the HTTP status {status}", self.name))
    }

    pub async fn timestamp(&self, anchor: Anchor) -> Result<Anchor> {
        let (text, nonce) = (anchor.to_string(), rand::random());
        let query = request(&text, nonce).map_err(|error| self.failure(error))?;
        let (status, reply) =
            self.post(self.url.clone(), "application/timestamp-query", query).await?;
        if status != 200 {
            return Err(self.unexpected(status));
        }
        let check = || {
            let token = Token::parse(&reply)?;
            token.check_is_for([text])?;
            token.authority(&[token.own_certificates()])?;
            (token.nonce == Some(nonce))
                .then_some(())
                .ok_or(Flaw("is for another request".to_owned()))
        };
        check().map_err(|Flaw(flaw)| self.failure(format_args!("gave a timestamp that {flaw}")))?;
        Ok(anchor.with_timestamp(reply.into()))
    }

    /// The cosignatures go under `anchor`.
    pub async fn add_checkpoint(&self, proof: &Proof, anchor: &Anchor) -> Result<Answer> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .iter_mut()
            .for_each(|path| _ = path.pop_if_empty().push("add-checkpoint"));
        let (status, body) =
            self.post(url, "text/plain; charset=utf-8", proof.to_string().into()).await?;
        let (body, garbled) =
            (String::from_utf8_lossy(&body), || self.failure("gave a malformed answer"));
        let forked = || self.objection(Mismatch::Forked, "it has other events");
        match status {
            200 => anchor.with_signatures(&body).map(Answer::Cosigned).ok_or_else(garbled),
            409 => body.trim().parse().map(Answer::HasSeen).map_err(|_| forked()),
            422 => Err(forked()),
            403 | 404 => Err(self.failure(format_args!(
                "doesn't know this table or its key; give its operator the origin ledgerlake/{} and the public key",
                anchor.table_id()
            ))),
            _ => Err(self.unexpected(status)),
        }
    }

    #[cfg(not(feature = "attest"))]
    async fn post(&self, _: Url, _: &str, _: Vec<u8>) -> Result<(u16, Vec<u8>)> {
        Err(self.failure("can't be asked without ledgerlake's cargo feature \"attest\""))
    }

    /// A redirect isn't followed.
    #[cfg(feature = "attest")]
    async fn post(&self, url: Url, content_type: &str, body: Vec<u8>) -> Result<(u16, Vec<u8>)> {
        use ledgerlake_core::proof::MAX_TEXT_BYTES;
        let exchange = async {
            let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            let client = client.timeout(std::time::Duration::from_secs(30)).build()?;
            let request = client.post(url).header("content-type", content_type).body(body);
            let (mut response, mut answer) = (request.send().await?, Vec::new());
            while let Some(piece) =
                response.chunk().await?.filter(|_| answer.len() <= MAX_TEXT_BYTES)
            {
                answer.extend(piece);
            }
            Ok((response.status().as_u16(), answer))
        };
        exchange.await.map_err(|error: reqwest::Error| {
            let cause = crate::error::describe(&error.without_url());
            Error::new(ErrorKind::Unavailable, format!("{} can't be reached: {cause}", self.name))
        })
    }
}
