//! Signed tables: the keys that may write, and whether this handle has one.

use rand::TryRngCore;

use super::{AppendableTable, EventInfo};
use crate::error::{Error, ErrorKind, Result};
use crate::history::History;
use crate::ledger::{Body, MAIN, Operation, PublicKey, SigningKey};

impl SigningKey {
    /// A new key from the system's randomness. `name` can't hold a `+` or a space.
    pub fn generate(name: &str) -> Result<Self> {
        let mut seed = [0; 32];
        rand::rngs::OsRng.try_fill_bytes(&mut seed).map_err(|error| {
            Error::new(ErrorKind::Other, format!("the system gave no randomness: {error}"))
        })?;
        Self::from_seed(name, &seed)
    }
}

impl AppendableTable {
    /// The keys that may write. None if the table isn't signed.
    pub fn keys(&self) -> Vec<PublicKey> {
        let keys_after =
            |head| self.shared.ledger.with(|history| history.keys_after(head).to_vec());
        self.head().map(keys_after).unwrap_or_default()
    }

    /// Replaces the keys that may write, in an event signed by one of those that could.
    ///
    /// A table that wasn't signed is signed from this event on, and the handle's own key
    /// must then be among `keys`. It can never be made unsigned again.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location, SigningKey};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let (old, new) = (SigningKey::generate("2025")?, SigningKey::generate("2026")?);
    /// let rows = record_batch!(("qty", Int64, [50]))?;
    /// let trades = AppendableTable::builder(Location::memory()).sign_key(old).open_or_new().await?;
    /// trades.append(rows.clone()).await?;
    ///
    /// trades.set_keys([new.public_key().clone()]).await?;
    /// assert_eq!(trades.keys(), [new.public_key().clone()]);
    /// assert!(trades.append(rows).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn set_keys(&self, keys: impl IntoIterator<Item = PublicKey>) -> Result<EventInfo> {
        let (seen, mut body) = (self.newest()?, Body::draft(Operation::SetKeys, MAIN));
        body.keys.extend(keys);
        if body.keys.is_empty() {
            return Err(Error::bad_input("a signed table needs at least one key"));
        }
        self.commit(Some(seen), |_| Ok(body.clone())).await
    }

    fn own_key(&self) -> Option<&PublicKey> {
        self.shared.options.key.as_ref().map(SigningKey::public_key)
    }

    /// Names this handle's key in the next event. A table that it makes is signed.
    pub(super) fn with_signer(&self, mut body: Body, history: &History) -> Body {
        body.signer = self.own_key().map(|key| key.as_str().into());
        if history.len() == 0 {
            body.keys.extend(self.own_key().cloned());
        }
        body
    }

    /// Refuses a handle that may not add an event with these `keys` to `history`.
    pub(super) fn check_writer(&self, history: &History, keys: &[PublicKey]) -> Result<()> {
        let (trust, own) = (&self.shared.ledger.trust, self.own_key());
        history.check_writable()?;
        trust.check_keys(history)?;
        let trusted = &trust.expected.keys;
        let allowed = match history.len() {
            0 if trusted.is_empty() || own.is_some_and(|own| trusted.contains(own)) => Ok(()),
            0 => Err("the new table wouldn't be signed by a trusted key".to_owned()),
            _ => history.check_signer(own.map(PublicKey::as_str), keys),
        };
        allowed.map_err(|why| Error::bad_input(format!("this commit is refused: {why}")))
    }

    /// Makes that check before any file is written or deleted.
    pub(super) fn check_may_write(&self) -> Result<()> {
        self.shared.ledger.with(|history| self.check_writer(history, &[]))
    }
}
