//! The flags that bring anchors and keys, and the small files that they name.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ledgerlake::{
    Anchor, AnchorOptions, ErrorKind, PublicKey, SigningKey, TableBuilder, TsaCertificate,
    WitnessKey,
};

use crate::failure::{Failure, Outcome};
use crate::output::will_replace;

/// A receipt holds its statement, which may be long.
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Known {
    /// An anchor that the ledger must extend; may be repeated
    #[arg(long = "anchor", value_name = "FILE", help_heading = "Trust")]
    pub anchors: Vec<PathBuf>,
    /// A public key, or a file with one, that the signatures must go back to; may be repeated
    #[arg(long = "trust-key", value_name = "KEY", help_heading = "Trust")]
    pub trusted: Vec<String>,
    /// The certificate of a time-stamping authority or its CA; an anchor's FILE.tsr must go back to it
    #[arg(long = "trust-tsa", value_name = "CERT", help_heading = "Trust")]
    pub authorities: Vec<PathBuf>,
    /// A witness's key, or a file with one, that must have cosigned an anchor; may be repeated
    #[arg(
        long = "trust-witness",
        value_name = "KEY",
        help_heading = "Trust",
        hide_short_help = true
    )]
    pub witnesses: Vec<String>,
    /// How many of those witnesses are enough [default: all]
    #[arg(
        long,
        value_name = "N",
        requires = "witnesses",
        help_heading = "Trust",
        hide_short_help = true
    )]
    pub witness_quorum: Option<usize>,
}

#[derive(clap::Args)]
pub struct Attest {
    /// Get an RFC 3161 timestamp for the anchor from this authority
    #[arg(long, value_name = "URL")]
    pub timestamp: Option<String>,
    /// Have this witness cosign the anchor; may be repeated
    #[arg(long, value_name = "URL", requires = "sign_key")]
    witness: Vec<String>,
}

impl Attest {
    /// Takes from `known` those whom the new anchor is to be checked against.
    pub fn options(&self, known: &mut Known) -> Outcome<AnchorOptions> {
        let mut options = self.witness.iter().fold(AnchorOptions::new(), AnchorOptions::witness);
        if let Some(url) = &self.timestamp {
            options = known
                .certificates()?
                .into_iter()
                .fold(options.timestamp(url), AnchorOptions::trust_tsa);
            known.authorities.clear();
        }
        if !self.witness.is_empty() {
            options = known.witness_keys()?.into_iter().fold(options, AnchorOptions::trust_witness);
            options = known
                .witness_quorum
                .take()
                .into_iter()
                .fold(options, AnchorOptions::witness_quorum);
            known.witnesses.clear();
        }
        Ok(options)
    }
}

#[derive(clap::Args)]
pub struct Trust {
    #[command(flatten)]
    pub known: Known,
    /// Like --anchor, but the file is made if it is missing, and moved forward
    #[arg(long = "pin", value_name = "FILE", help_heading = "Trust")]
    pub pins: Vec<PathBuf>,
    /// A private key, to sign commits and anchors with
    #[arg(long, value_name = "FILE", help_heading = "Trust")]
    pub sign_key: Vec<PathBuf>,
}

impl Known {
    pub fn anchors(&self) -> Outcome<Vec<Anchor>> {
        self.anchors.iter().map(|path| read_anchor(path)).collect()
    }

    pub fn keys(&self) -> Outcome<Vec<PublicKey>> {
        self.trusted.iter().map(|given| public_key(given)).collect()
    }

    pub fn certificates(&self) -> Outcome<Vec<TsaCertificate>> {
        let parse = |path: &PathBuf| {
            TsaCertificate::parse(&read_bytes(path)?).map_err(|error| failure(path, &error))
        };
        self.authorities.iter().map(parse).collect()
    }

    pub fn witness_keys(&self) -> Outcome<Vec<WitnessKey>> {
        self.witnesses.iter().map(|given| public_key(given)).collect()
    }

    pub fn has_attesters(&self) -> bool {
        !self.authorities.is_empty() || !self.witnesses.is_empty()
    }

    pub fn apply_attesters(&self, builder: TableBuilder) -> Outcome<TableBuilder> {
        let builder = self.certificates()?.into_iter().fold(builder, TableBuilder::trust_tsa);
        let builder = self.witness_keys()?.into_iter().fold(builder, TableBuilder::trust_witness);
        Ok(self.witness_quorum.into_iter().fold(builder, TableBuilder::witness_quorum))
    }
}

impl Trust {
    pub fn sign_key(&self) -> Outcome<Option<SigningKey>> {
        sign_key(self.sign_key.iter().map(PathBuf::as_path))
    }

    /// For a command with one table.
    pub fn apply(&self, builder: TableBuilder) -> Outcome<TableBuilder> {
        let builder = self.known.anchors()?.into_iter().fold(builder, TableBuilder::anchor);
        let builder = self.known.keys()?.into_iter().fold(builder, TableBuilder::trust_key);
        let builder = self.sign_key()?.into_iter().fold(builder, TableBuilder::sign_key);
        self.known.apply_attesters(pin(builder, self.pins.iter().map(PathBuf::as_path))?)
    }
}

pub fn sign_key<'a>(mut files: impl Iterator<Item = &'a Path>) -> Outcome<Option<SigningKey>> {
    match (files.next(), files.next()) {
        (_, Some(_)) => Err(Failure::Usage("a table takes one --sign-key".to_owned())),
        (file, None) => file.map(read).transpose(),
    }
}

pub fn pin<'a>(
    builder: TableBuilder,
    mut files: impl Iterator<Item = &'a Path>,
) -> Outcome<TableBuilder> {
    let file = match (files.next(), files.next()) {
        (None, _) => return Ok(builder),
        (Some(file), None) => file,
        _ => return Err(Failure::Usage("a table takes one --pin".to_owned())),
    };
    // Taken for the name of a new pin, a slip would let any ledger through.
    let text = file.to_string_lossy();
    if text == "-"
        || (text.split('/').next().is_some_and(|first| first.contains('=')) && !file.exists())
    {
        return Err(Failure::Usage(format!(
            "--pin {text} is neither a file nor NAME=FILE for a table of this command; \
             to make a file of that name, write ./{text}"
        )));
    }
    check_kept(file).map(|()| builder.pin(file))
}

fn check_kept(path: &Path) -> Outcome {
    if will_replace(path) {
        return Err(Failure::Usage(format!("the output would replace {}", path.display())));
    }
    Ok(())
}

/// The key itself, or the name of a file with it.
pub fn public_key<T: FromStr<Err = ledgerlake::Error>>(given: &str) -> Outcome<T> {
    if given.matches('+').count() >= 2 && !Path::new(given).exists() {
        return Ok(given.parse()?);
    }
    read(Path::new(given))
}

pub fn timestamp_of(anchor: &Path) -> PathBuf {
    anchor.with_added_extension("tsr")
}

/// With the timestamp that lies beside it, if any.
pub fn read_anchor(path: &Path) -> Outcome<Anchor> {
    let (anchor, timestamp) = (read::<Anchor>(path)?, timestamp_of(path));
    Ok(if timestamp.is_file() { anchor.with_timestamp(&read_bytes(&timestamp)?) } else { anchor })
}

fn failure(path: &Path, problem: &dyn Display) -> Failure {
    Failure::Other(format!("{}: {problem}", path.display()))
}

fn read_bytes(path: &Path) -> Outcome<Vec<u8>> {
    if path.to_string_lossy().contains("PRIVATE+KEY+") {
        return Err(Failure::Usage("give a file's name, not a private key itself".to_owned()));
    }
    check_kept(path)?;
    let bytes = bytes_of(path).map_err(|error| failure(path, &error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(failure(path, &format_args!("it is past the limit of {MAX_FILE_BYTES} bytes")));
    }
    Ok(bytes)
}

/// Parses a text file. `-` is standard input.
pub fn read<T: FromStr<Err = ledgerlake::Error>>(path: &Path) -> Outcome<T> {
    let (bytes, failure) = (read_bytes(path)?, |problem: &dyn Display| failure(path, problem));
    // This follows a byte-order mark, since PowerShell's `>` writes UTF-16.
    match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) => Err(failure(&"it isn't UTF-8 text")),
        (text, ..) => text.parse().map_err(|error: ledgerlake::Error| match error.kind() {
            ErrorKind::BadInput => failure(&error),
            _ => error.into(),
        }),
    }
}

fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
}
