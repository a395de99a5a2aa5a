//! Keys that sign events and anchors.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use ledgerlake_core::event as core;

use crate::error::{Error, ErrorKind, Result};
use rand::TryRngCore;
use serde::{Deserialize, Serialize};

/// A key that checks signatures. It prints, and parses, as `NAME+ID+BASE64`.
///
/// [`SigningKey`] has an example.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PublicKey(pub(crate) core::PublicKey);

/// A private key, which signs events and anchors. It parses from the text that
/// [`reveal`](Self::reveal) gives, and `Debug` shows only its public half.
///
/// ```
/// use ledgerlake::SigningKey;
///
/// let key = SigningKey::generate("loader")?;
/// let again: SigningKey = key.reveal().parse()?;
/// assert_eq!(again.public_key(), key.public_key());
/// assert_eq!(key.public_key().name(), "loader");
/// # Ok::<(), ledgerlake::Error>(())
/// ```
#[derive(Clone)]
pub struct SigningKey(pub(crate) core::SigningKey, PublicKey);

impl PublicKey {
    /// What its maker called it. Anyone can give a key any name.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    pub(crate) fn all(keys: &[core::PublicKey]) -> Vec<Self> {
        keys.iter().cloned().map(Self).collect()
    }
}

impl SigningKey {
    fn new(key: core::SigningKey) -> Self {
        let public = PublicKey(key.public_key().clone());
        Self(key, public)
    }

    /// A new key from the system's randomness. `name` can't hold a `+` or a space.
    pub fn generate(name: &str) -> Result<Self> {
        let mut seed = [0; 32];
        rand::rngs::OsRng.try_fill_bytes(&mut seed).map_err(|error| {
            Error::new(ErrorKind::Other, format!("the system gave no randomness: {error}"))
        })?;
        Ok(Self::new(core::SigningKey::from_seed(name, &seed)?))
    }

    /// Writes a new key to a file that only its owner can read, and the public half to `FILE.pub`. Neither
    /// may exist. Without a `name`, it gets the file's.
    pub fn generate_into(file: &Path, name: Option<&str>) -> Result<Self> {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let key = Self::generate(
            name.unwrap_or(&stem.replace(|c: char| c == '+' || c.is_whitespace(), "-")),
        )?;
        create(file, &key.reveal(), 0o600)?;
        let public = create(&file.with_added_extension("pub"), &key.1.to_string(), 0o644);
        public.inspect_err(|_| _ = fs::remove_file(file)).map(|()| key)
    }

    /// The half to hand out.
    pub fn public_key(&self) -> &PublicKey {
        &self.1
    }

    /// The secret as text, `PRIVATE+KEY+NAME+ID+BASE64`. Whoever reads it can sign.
    pub fn reveal(&self) -> String {
        self.0.reveal()
    }
}

/// Never replaces a file, since a key that is lost can't be made again.
fn create(path: &Path, line: &str, mode: u32) -> Result<()> {
    let failure = |error: io::Error| {
        Error::new(ErrorKind::Other, format!("can't write {}: {error}", path.display()))
    };
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    let mut file = options.write(true).create_new(true).open(path).map_err(failure)?;
    writeln!(file, "{line}").and_then(|()| file.sync_all()).map_err(|error| {
        let _ = fs::remove_file(path);
        failure(error)
    })
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(text.parse()?))
    }
}

impl FromStr for SigningKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self::new(text.parse()?))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
