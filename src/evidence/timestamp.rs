//! [RFC 3161](https://www.rfc-editor.org/rfc/rfc3161) requests and replies.
//!
//! A reply is taken apart element by element. The typed decoders refuse what real authorities send, such as
//! fractions of seconds and a certificate that is listed twice.

use std::time::Duration;

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use der::asn1::{AnyRef, ObjectIdentifier, OctetStringRef};
use der::{Decode, Encode, Reader, SliceReader, Tag, TagNumber, Tagged};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, UnixTime};
use sha2::{Digest, Sha256, Sha384, Sha512};
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, KeyUsage, anchor_from_trusted_cert};
use x509_cert::Certificate;
use x509_cert::ext::pkix::ExtendedKeyUsage;

use crate::error::{Error, Result};

const SHA_256: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.1");
const SHA_384: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.2");
const SHA_512: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.3");
const CONTENT_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.3");
const MESSAGE_DIGEST: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.4");
const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");
static TIME_STAMPING: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.8");

const FIRST_TAGGED: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber::N0 };
/// Each may have to be tried as the signer's.
const MAX_CERTIFICATES: usize = 64;

/// The certificate of a time-stamping authority, or of a CA that vouches for one. It may be several.
///
/// [`AnchorOptions`](crate::AnchorOptions) has an example.
#[derive(Clone, Debug)]
pub struct TsaCertificate(Vec<CertificateDer<'static>>);

impl TsaCertificate {
    /// From the bytes of a file in PEM or DER.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let mut all = Vec::from_iter(CertificateDer::pem_slice_iter(file).flatten());
        all.extend(all.is_empty().then(|| file.to_vec().into()));
        all.retain(|it| anchor_from_trusted_cert(it).is_ok());
        match all.is_empty() {
            true => Err(Error::bad_input("that isn't an X.509 certificate in PEM or DER")),
            false => Ok(Self(all)),
        }
    }
}

/// What is wrong with a reply, to follow "its timestamp".
pub struct Flaw(pub String);

impl From<der::Error> for Flaw {
    fn from(_: der::Error) -> Self {
        malformed()
    }
}

fn malformed() -> Flaw {
    Flaw("is no reply of a time-stamping authority".to_owned())
}

fn elements(outer: AnyRef<'_>) -> der::Result<Vec<AnyRef<'_>>> {
    let (mut reader, mut all) = (SliceReader::new(outer.value())?, Vec::new());
    while !reader.is_finished() {
        all.push(reader.decode()?);
    }
    Ok(all)
}

/// Refuses fewer than `N`.
fn first<const N: usize>(outer: AnyRef<'_>) -> Result<[AnyRef<'_>; N], Flaw> {
    elements(outer)?.first_chunk().copied().ok_or_else(malformed)
}

fn hash(algorithm: AnyRef<'_>, bytes: &[u8]) -> Result<Vec<u8>, Flaw> {
    let [id] = first(algorithm)?;
    Ok(match id.decode_as::<ObjectIdentifier>()? {
        SHA_256 => Sha256::digest(bytes).to_vec(),
        SHA_384 => Sha384::digest(bytes).to_vec(),
        SHA_512 => Sha512::digest(bytes).to_vec(),
        other => {
            return Err(Flaw(format!("uses the digest {other}, and not SHA-256, -384 or -512")));
        }
    })
}

/// Asks for a token for `text`, with the authority's certificate.
pub fn request(text: &str, nonce: u64) -> der::Result<Vec<u8>> {
    let sequence = |parts: &[Vec<u8>]| AnyRef::new(Tag::Sequence, &parts.concat())?.to_der();
    let algorithm = sequence(&[SHA_256.to_der()?, AnyRef::NULL.to_der()?])?;
    let imprint = sequence(&[algorithm, OctetStringRef::new(&Sha256::digest(text))?.to_der()?])?;
    sequence(&[1_u8.to_der()?, imprint, nonce.to_der()?, true.to_der()?])
}

/// Nothing in it is known to be true until [`authority`](Self::authority) has succeeded.
pub struct Token<'a> {
    /// The earliest and the latest time that it can stand for.
    pub times: [DateTime<Utc>; 2],
    pub nonce: Option<u64>,
    imprint: [AnyRef<'a>; 2],
    certificates: Vec<CertificateDer<'static>>,
    signed: Vec<u8>,
    signature: &'a [u8],
}

impl<'a> Token<'a> {
    pub fn parse(reply: &'a [u8]) -> Result<Self, Flaw> {
        let reply = AnyRef::from_der(reply)?;
        let [status] = first(first::<1>(reply)?[0])?;
        if let status @ 2.. = status.decode_as::<u8>()? {
            return Err(Flaw(format!("was refused by the authority, with the status {status}")));
        }
        let [_, content] = first(first::<2>(reply)?[1])?;
        let [_, _, content, ref rest @ .., signers] = elements(first::<1>(content)?[0])?[..] else {
            return Err(malformed());
        };
        let listed = rest.iter().find(|it| it.tag() == FIRST_TAGGED).map(|&it| elements(it));
        let listed = listed.transpose()?.into_iter().flatten().take(MAX_CERTIFICATES);
        let certificates =
            listed.map(|it| it.to_der().map(Into::into)).collect::<der::Result<_>>()?;
        let info = first::<1>(first::<2>(content)?[1])?[0].value();
        let [_, _, algorithm, attributes, _, signature] = first(first::<1>(signers)?[0])?;
        let attribute = |id: ObjectIdentifier| {
            let all = elements(attributes)?.into_iter().map(first);
            let mut all = all.collect::<Result<Vec<[_; 2]>, _>>()?.into_iter();
            let found = all.find(|[name, _]| name.decode_as() == Ok(id)).ok_or_else(malformed)?;
            first(found[1]).map(|[value]| value.value())
        };
        if attribute(CONTENT_TYPE)? != TST_INFO.as_bytes() {
            return Err(malformed());
        }
        if attribute(MESSAGE_DIGEST)? != hash(algorithm, info)? {
            return Err(Flaw("has changed since the authority signed it".to_owned()));
        }
        let [_, _, imprint, _, time, ref optional @ ..] = elements(AnyRef::from_der(info)?)?[..]
        else {
            return Err(malformed());
        };
        let optional = |tag| optional.iter().copied().find(|it| it.tag() == tag);
        Ok(Self {
            times: times(time, optional(Tag::Sequence))?,
            nonce: optional(Tag::Integer).and_then(|it| it.decode_as().ok()),
            imprint: first(imprint)?,
            certificates,
            signed: AnyRef::new(Tag::Set, attributes.value())?.to_der()?,
            signature: signature.value(),
        })
    }

    pub fn check_is_for(&self, texts: impl IntoIterator<Item = String>) -> Result<(), Flaw> {
        let [algorithm, digest] = self.imprint;
        for text in texts {
            if hash(algorithm, text.as_bytes())? == digest.value() {
                return Ok(());
            }
        }
        Err(Flaw("is for another anchor".to_owned()))
    }

    /// The certificates that came with it. They show only that it is signed, and not by whom.
    pub fn own_certificates(&self) -> TsaCertificate {
        TsaCertificate(self.certificates.clone())
    }

    /// The name of its signer, whose certificate is among the `trusted` or goes back to one.
    pub fn authority(&self, trusted: &[TsaCertificate]) -> Result<String, Flaw> {
        let trusted = Vec::from_iter(trusted.iter().flat_map(|it| &it.0));
        let has_signed = |signer: &EndEntityCert| {
            let mut algorithms = ALL_VERIFICATION_ALGS.iter();
            algorithms.any(|&it| signer.verify_signature(it, &self.signed, self.signature).is_ok())
        };
        let mut outcome = Err(Flaw(
            "has a signature that doesn't hold, or of another kind than RSA, Ed25519, or ECDSA with P-256 or P-384 and SHA-256 or -384"
                .to_owned(),
        ));
        for certificate in self.certificates.iter().chain(trusted.iter().copied()) {
            if let Some(signer) = EndEntityCert::try_from(certificate).ok().filter(has_signed) {
                outcome = outcome.or_else(|_| self.check_signer(&signer, &trusted));
            }
        }
        outcome
    }

    /// A certificate must have been valid at the token's time, and needn't be now.
    fn check_signer(
        &self,
        signer: &EndEntityCert,
        trusted: &[&CertificateDer],
    ) -> Result<String, Flaw> {
        let fields = Certificate::from_der(&signer.der())?.tbs_certificate;
        let flaw = |why: &str| Flaw(format!("is from {}, whose certificate {why}", fields.subject));
        let time = Duration::from_secs(self.times[1].timestamp().try_into().unwrap_or_default());
        let [from, until] = [fields.validity.not_before, fields.validity.not_after];
        if !(from.to_unix_duration()..=until.to_unix_duration()).contains(&time) {
            return Err(flaw("wasn't valid at that time"));
        }
        if !fields.get::<ExtendedKeyUsage>()?.is_some_and(|(_, it)| it.0.contains(&TIME_STAMPING)) {
            return Err(flaw("isn't for time stamping"));
        }
        if !trusted.contains(&&signer.der()) {
            let roots = Vec::from_iter(trusted.iter().flat_map(|it| anchor_from_trusted_cert(it)));
            let (time, usage) =
                (UnixTime::since_unix_epoch(time), KeyUsage::required(TIME_STAMPING.as_bytes()));
            let others = &self.certificates;
            let path = signer.verify_for_usage(
                ALL_VERIFICATION_ALGS,
                &roots,
                others,
                time,
                usage,
                None,
                None,
            );
            path.map_err(|_| flaw("doesn't go back to a trusted one"))?;
        }
        Ok(fields.subject.to_string())
    }
}

fn times(time: AnyRef<'_>, accuracy: Option<AnyRef<'_>>) -> Result<[DateTime<Utc>; 2], Flaw> {
    let text = String::from_utf8_lossy(time.value());
    let time = NaiveDateTime::parse_from_str(&text, "%Y%m%d%H%M%S%.fZ").map_err(|_| malformed())?;
    let mut margin = TimeDelta::zero();
    for part in accuracy.map(elements).transpose()?.into_iter().flatten() {
        let count = AnyRef::new(Tag::Integer, part.value())?.decode_as::<u16>()?.into();
        margin += match part.tag() {
            Tag::Integer => TimeDelta::seconds(count),
            tag if tag.number() == TagNumber::N0 => TimeDelta::milliseconds(count),
            _ => TimeDelta::microseconds(count),
        };
    }
    // A time without a fraction may have been cut.
    let cut = if text.contains('.') { TimeDelta::zero() } else { TimeDelta::seconds(1) };
    let shifted = |by| time.and_utc().checked_add_signed(by).ok_or_else(malformed);
    Ok([shifted(-margin)?, shifted(margin + cut)?])
}
