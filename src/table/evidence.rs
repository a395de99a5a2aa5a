//! What a handle can show others, and check for itself.

use std::path::Path;

use super::AppendableTable;
use crate::audit::{self, Copied, Depth, ExportOptions, Exported, Report, ReportOptions, Verified};
use crate::error::Result;
use crate::evidence::{Anchor, AnchorOptions, Attestation, Proof};
use crate::log::{EventInfo, Point};
use crate::ops::record_loss::record_loss;
use crate::store::Location;

impl AppendableTable {
    /// Reads and hashes every event, pack, checkpoint and unreclaimed segment in the store,
    /// also those of commits that this handle hasn't seen.
    ///
    /// Any damage is an error. [`Error::damage`](crate::Error::damage) lists all of it, and the points
    /// that each piece [spoils](crate::Damage::spoils).
    pub async fn verify(&self) -> Result<Verified> {
        audit::verify_open(self.context.log(), Depth::Digests).await
    }

    /// Like [`verify`](Self::verify), and also decodes every segment. That shows a
    /// writer that recorded wrong counts or bounds, and a rewrite that changed other rows
    /// than it says.
    pub async fn verify_deep(&self) -> Result<Verified> {
        audit::verify_open(self.context.log(), Depth::Rows).await
    }

    /// The anchor of the events that this handle has seen, signed if it
    /// [has a key](crate::TableBuilder::sign_key).
    pub fn anchor(&self) -> Result<Anchor> {
        let anchor = self.context.position()?.anchor();
        Ok(Anchor(self.context.options().key.iter().fold(anchor, |anchor, key| anchor.signed(key))))
    }

    /// Like [`anchor`](Self::anchor), with cosignatures or a timestamp. [`AnchorOptions`] has an example.
    pub async fn anchor_with(&self, options: AnchorOptions) -> Result<Anchor> {
        Box::pin(self.context.log().attest(self.anchor()?.0, &options)).await.map(Anchor)
    }

    /// What the trusted authorities and witnesses say of the anchors that it was opened with, oldest first.
    pub fn attestations(&self) -> Vec<Attestation> {
        self.context.log().trust.attestations().to_vec()
    }

    /// Verifies the table, and describes its history on one page for an auditor. [`Report`] has an example.
    pub async fn report(&self, options: ReportOptions) -> Result<Report> {
        let expected = self.context.log().trust.expected.clone();
        Box::pin(audit::report(self.context.store(), expected, options)).await
    }

    /// Copies the table to an empty place, or what is new to an earlier copy. Others may go on writing.
    ///
    /// All that is copied is verified. Files that the table has reclaimed or erased in are deleted from the
    /// copy too. At [`Verify::Full`](crate::Verify::Full) it also checks what the copy has, and mends damaged
    /// files. A copy with other or further events is refused.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// let backup = ledgerlake::Location::memory();
    /// for qty in [50, 70] {
    ///     trades.append(record_batch!(("qty", Int64, [qty]))?).await?;
    ///     assert_eq!(trades.copy(&backup).await?.events, 1);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn copy(&self, to: impl Into<Location>) -> Result<Copied> {
        let to = to.into().connect(self.context.runtime.as_deref()).await?;
        Box::pin(audit::copy(&self.context, &to)).await
    }

    /// Puts on record that the ledger has lost events which this anchor covers, as after a restore from an
    /// older backup. It still doesn't extend that anchor, but `verify` and the report then show both.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// let backup = ledgerlake::Location::memory();
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// trades.copy(&backup).await?;
    /// trades.append(record_batch!(("qty", Int64, [70]))?).await?;
    ///
    /// let restored = ledgerlake::AppendableTable::open(backup).await?;
    /// restored.with_message("The disk failed").record_loss(&trades.anchor()?).await?;
    /// assert_eq!(restored.verify().await?.losses[0].lost_through, 1);
    /// # Ok(()) }
    /// ```
    pub async fn record_loss(&self, anchor: &Anchor) -> Result<EventInfo> {
        Box::pin(record_loss(&self.context, &anchor.0)).await
    }

    /// Like [`TableBuilder::anchor`](crate::TableBuilder::anchor), for a handle that is open.
    /// The anchor may be newer than the handle, which doesn't move.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// let earlier = trades.anchor()?;
    /// trades.append(record_batch!(("qty", Int64, [70]))?).await?;
    /// trades.check_anchor(&earlier).await?;
    /// # Ok(()) }
    /// ```
    pub async fn check_anchor(&self, anchor: &Anchor) -> Result<()> {
        self.context.log().accept(&anchor.0).await
    }

    /// Proves that `event` is in the ledger that `anchor` covers.
    pub async fn prove_event(&self, event: u64, anchor: &Anchor) -> Result<Proof> {
        self.context.log().prove_event(event, &anchor.0).await.map(Proof::new)
    }

    /// Proves that `newer` extends `older`.
    pub async fn prove_extension(&self, older: &Anchor, newer: &Anchor) -> Result<Proof> {
        self.context.log().prove_extension(&older.0, &newer.0).await.map(Proof::new)
    }

    /// The request to a witness that has seen the first `size` events, which may be none.
    pub async fn prove_from_size(&self, size: u64, anchor: &Anchor) -> Result<Proof> {
        self.context.log().prove_from_size(size, &anchor.0).await.map(Proof::new)
    }

    /// Writes what an auditor needs to check `point` against `anchor`, with Python alone.
    ///
    /// That is the point's segments, the ledger through the anchor, the rows as one Parquet
    /// file, a report and the checker. The point is resolved as of the anchor's last event, and a
    /// time must be settled by then. `folder` must be new or empty, and a failure leaves it so.
    ///
    /// ```
    /// use ledgerlake::arrow::array::record_batch;
    /// use ledgerlake::{AppendableTable, Location};
    /// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path().join("q1");
    /// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    ///
    /// assert_eq!(trades.export(0, &trades.anchor()?, &folder).await?.rows, 2);
    /// let checked = AppendableTable::builder(&folder).expect_export(true).verify().await?;
    /// assert_eq!(checked.export.map(|export| export.rows), Some(2));
    /// # Ok(()) }
    /// ```
    pub async fn export(
        &self,
        point: impl Into<Point>,
        anchor: &Anchor,
        folder: impl AsRef<Path>,
    ) -> Result<Exported> {
        self.export_with(point, anchor, folder, ExportOptions::new()).await
    }

    /// Writes Iceberg metadata over the table's own files, in its folder `metadata`, so that other engines
    /// can read it. What they read isn't verified. Run again, it writes only what is new.
    ///
    /// It refuses a column that those engines would misread, and says how to convert that.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// # let trades = ledgerlake::AppendableTable::builder(folder.path()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    /// assert!(trades.mirror().await?.metadata.ends_with("metadata/v0.metadata.json"));
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "iceberg")]
    pub async fn mirror(&self) -> Result<crate::mirror::Mirrored> {
        Box::pin(crate::mirror::refresh(&self.context, false)).await
    }

    /// Like [`export`](Self::export), but with a choice of what to leave out.
    pub async fn export_with(
        &self,
        point: impl Into<Point>,
        anchor: &Anchor,
        folder: impl AsRef<Path>,
        options: ExportOptions,
    ) -> Result<Exported> {
        audit::export(&self.context, point.into(), &anchor.0, folder.as_ref(), options).await
    }
}
