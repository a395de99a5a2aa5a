//! The file that a result is handed over in, which its receipt names by a digest.
//!
//! Anyone can edit that digest along with the file. So a check makes the file again from the query's rows.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use futures::TryStreamExt;
use ledgerlake_core::digest::Hasher;
use tokio::task::spawn_blocking;

use super::record::ReceiptFile;
use super::recording::Recording;
use crate::error::{Damage, Error, Result};
use crate::output::{Encoder, Format, RowsHasher, digest_of_file, unique_names};

fn format_of(path: &Path) -> Result<Format> {
    let format = Format::of_extension(&path.extension().unwrap_or_default().to_string_lossy());
    format.ok_or_else(|| {
        Error::bad_input(format!(
            "{} has no extension that names a format, such as .csv, .json or .parquet",
            path.display()
        ))
    })
}

impl Recording {
    /// Writes the rows to a file in the format that its extension names, and binds that in the receipt.
    /// The file appears only when it is complete. No row may have been read before.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # use ledgerlake::datafusion::prelude::SessionContext;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let (folder, session) = (tempfile::tempdir()?, ledgerlake::SqlSession::new(SessionContext::new()));
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    /// session.context().register_table("trades", trades.provider()?)?;
    /// let (file, mut recording) = (folder.path().join("q1.csv"), session.record("SELECT * FROM trades", None).await?);
    /// recording.save(&file).await?;
    /// let receipt = recording.finish().await?;
    ///
    /// std::fs::write(&file, "qty\n50\n")?;
    /// assert!(session.reproduce(&receipt, &[trades]).await?.check_file(&file).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(path.as_ref(), format_of(path.as_ref())?, true).await
    }

    #[doc(hidden)]
    pub async fn save_as(&mut self, path: &Path, format: Format, escapes: bool) -> Result<()> {
        let unwritable = |error| Error::from(error).within(path.display());
        let target = std::path::absolute(path).map_err(unwritable)?;
        let staged = tempfile::Builder::new()
            .make_in(target.parent().unwrap_or(&target), |name| File::create_new(name));
        let staged = staged.map_err(unwritable)?;
        let write = |bytes: Vec<u8>| {
            let file = staged.as_file().try_clone();
            async { spawn_blocking(move || file?.write_all(&bytes)).await?.map_err(unwritable) }
        };
        self.deliver(format, escapes, write).await?;
        let keep = move || staged.as_file().sync_all().and_then(|()| Ok(staged.persist(target)?));
        spawn_blocking(keep).await?.map(drop).map_err(unwritable)
    }

    /// Hands the bytes of the file to `write`, and binds them in a new receipt.
    #[doc(hidden)]
    pub async fn deliver<E: From<Error>, F: Future<Output = Result<(), E>>>(
        &mut self,
        format: Format,
        escape_formulas: bool,
        mut write: impl FnMut(Vec<u8>) -> F,
    ) -> Result<ReceiptFile, E> {
        self.check_unread()?;
        let schema = unique_names(self.planned_schema(), &self.schema());
        let mut encoder = Encoder::new(format, &schema, escape_formulas)?;
        let (mut hasher, mut size) = (Hasher::default(), 0);
        let mut pass = |bytes: Vec<u8>| {
            hasher.update(&bytes);
            size += bytes.len() as u64;
            write(bytes)
        };
        while let Some(batch) = self.try_next().await? {
            pass(encoder.encode(&batch)?).await?;
            tokio::task::yield_now().await;
        }
        pass(encoder.finish()?).await?;
        let format = format.name().to_owned();
        let file = ReceiptFile { format, escape_formulas, size, sha256: hasher.take() };
        if !self.is_reproduction {
            self.receipt.file = Some(file.clone());
        }
        Ok(file)
    }

    /// Reads all the rows, and refuses with [`Integrity`](crate::ErrorKind::Integrity) unless this file is
    /// the one that the receipt names, and holds just those. If it names none, the extension gives the format.
    ///
    /// [`save`](Self::save) has an example.
    pub async fn check_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.check_file_as(path.as_ref(), None, true).await
    }

    /// The last two are for a receipt that names no file.
    #[doc(hidden)]
    pub async fn check_file_as(
        &mut self,
        path: &Path,
        format: Option<Format>,
        escapes: bool,
    ) -> Result<()> {
        let named = self.receipt.file.clone();
        let (format, escapes) = match &named {
            Some(file) => (file.format.parse()?, file.escape_formulas),
            None => (
                format.map_or_else(|| format_of(path), Ok)?,
                escapes && !self.receipt.is_of_first_release(),
            ),
        };
        let found = digest_of_file(path, None).await?;
        if let Some((file, found)) = named.zip(found).filter(|(file, found)| file.sha256 != *found)
        {
            let damage = Damage::file(path.display(), "isn't the one that the receipt names");
            return Err(damage.digests(file.sha256, found).into());
        }
        let (expected, found) = match format.is_binary() {
            false => (
                self.deliver(format, escapes, |_| async { Ok::<_, Error>(()) }).await?.sha256,
                found,
            ),
            true => {
                self.check_unread()?;
                let schema = unique_names(self.planned_schema(), &self.schema());
                let mut hasher = RowsHasher::new(&schema)?;
                while let Some(batch) = self.try_next().await? {
                    hasher.update(&crate::output::renamed(&batch, &schema)?);
                }
                (hasher.take(), digest_of_file(path, Some(format)).await?)
            }
        };
        match found == Some(expected) {
            true => Ok(()),
            false => {
                Err(Damage::file(path.display(), "doesn't hold the result of the receipt's query")
                    .into())
            }
        }
    }
}
