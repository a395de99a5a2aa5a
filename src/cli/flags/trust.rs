//! The flags that bring anchors and keys, and the small files that they name.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ledgerlake::{Anchor, ErrorKind, PublicKey, SigningKey, TableBuilder};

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
    sign_key: Option<PathBuf>,
}

impl Known {
    pub fn anchors(&self) -> Outcome<Vec<Anchor>> {
        self.anchors.iter().map(|path| read(path)).collect()
    }

    pub fn keys(&self) -> Outcome<Vec<PublicKey>> {
        self.trusted.iter().map(|given| public_key(given)).collect()
    }
}

impl Trust {
    pub fn sign_key(&self) -> Outcome<Option<SigningKey>> {
        self.sign_key.as_deref().map(read).transpose()
    }

    pub fn apply_keys(&self, builder: TableBuilder) -> Outcome<TableBuilder> {
        let builder = self.known.keys()?.into_iter().fold(builder, TableBuilder::trust_key);
        Ok(self.sign_key()?.into_iter().fold(builder, TableBuilder::sign_key))
    }

    /// For a command with one table.
    pub fn apply(&self, builder: TableBuilder) -> Outcome<TableBuilder> {
        let builder = self.known.anchors()?.into_iter().fold(builder, TableBuilder::anchor);
        self.apply_keys(pin(builder, self.pins.iter().map(PathBuf::as_path))?)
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
pub fn public_key(given: &str) -> Outcome<PublicKey> {
    if given.matches('+').count() >= 2 && !Path::new(given).exists() {
        return Ok(given.parse()?);
    }
    read(Path::new(given))
}

/// Parses a text file. `-` is standard input.
pub fn read<T: FromStr<Err = ledgerlake::Error>>(path: &Path) -> Outcome<T> {
    if path.to_string_lossy().contains("PRIVATE+KEY+") {
        return Err(Failure::Usage("give a file's name, not a private key itself".to_owned()));
    }
    check_kept(path)?;
    let failure = |problem: &dyn Display| Failure::Other(format!("{}: {problem}", path.display()));
    let bytes = bytes_of(path).map_err(|error| failure(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(failure(&format_args!("it is past the limit of {MAX_FILE_BYTES} bytes")));
    }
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
