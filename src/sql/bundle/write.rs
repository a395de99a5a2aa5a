//! Making a bundle.

use std::collections::HashSet;
use std::path::Path;

use datafusion::common::ParamValues;
use ledgerlake_core::digest::Digest;

use super::layout::{Part, QUERY, RECEIPT, parts, result_name};
use crate::audit::{Chapter, ExportOptions, REPORT, Unfinished, bundle_page, write_export};
use crate::error::{Error, ErrorKind, Result};
use crate::evidence::AnchorOptions;
use crate::output::{Format, count};
use crate::read::PinnedSnapshot;
use crate::sql::receipt::Receipt;
use crate::sql::session::SqlSession;

/// What goes into a bundle. [`SqlSession::bundle`] has an example.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BundleOptions {
    format: Option<String>,
    keeps_formulas: bool,
    tag: Option<String>,
    anchor: AnchorOptions,
    export: ExportOptions,
}

impl BundleOptions {
    /// A result in CSV, plain anchors and default exports.
    pub fn new() -> Self {
        Self::default()
    }

    /// The result's: `csv`, `json`, `jsonl`, `parquet`, `arrow` or `table`.
    pub fn format(self, format: impl Into<String>) -> Self {
        Self { format: Some(format.into()), ..self }
    }

    /// Whether CSV has its [formulas escaped](crate::escape_formula), as it does by default.
    pub fn escape_formulas(self, escape_formulas: bool) -> Self {
        Self { keeps_formulas: !escape_formulas, ..self }
    }

    /// See [`Recording::tag_inputs`](crate::Recording::tag_inputs).
    pub fn tag_inputs(self, name: impl Into<String>) -> Self {
        Self { tag: Some(name.into()), ..self }
    }

    /// Who vouches for each table's anchor.
    pub fn anchor(self, anchor: AnchorOptions) -> Self {
        Self { anchor, ..self }
    }

    /// For each export. A column is left out of every table that has one of that name.
    pub fn export(self, export: ExportOptions) -> Self {
        Self { export, ..self }
    }
}

impl SqlSession {
    /// Runs a query as [`record`](Self::record) does, and fills a new folder with the evidence for it: the query,
    /// the result, the receipt, each table's anchor, an export of each point that was read, and a report.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::datafusion::prelude::SessionContext;
    /// use ledgerlake::{BundleOptions, BundleTrust, SqlSession};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
    /// let ours = SqlSession::new(SessionContext::new());
    /// ours.context().register_table("trades", trades.provider()?)?;
    /// ours.bundle("SELECT sum(qty) FROM trades", None, &folder, BundleOptions::new()).await?;
    ///
    /// let (auditor, trust) = (SqlSession::new(SessionContext::new()), BundleTrust::new().anchor(trades.anchor()?));
    /// assert_eq!(auditor.check_bundle(&folder, trust).await?.exports[0].1.anchored_through, Some(0));
    /// # Ok(()) }
    /// ```
    pub async fn bundle(
        &self,
        sql: &str,
        params: Option<ParamValues>,
        folder: impl AsRef<Path>,
        options: BundleOptions,
    ) -> Result<Receipt> {
        Box::pin(self.write_bundle(sql, params, folder.as_ref(), options)).await
    }

    async fn write_bundle(
        &self,
        sql: &str,
        params: Option<ParamValues>,
        folder: &Path,
        options: BundleOptions,
    ) -> Result<Receipt> {
        let format = options.format.as_deref().map_or(Ok(Format::Csv), str::parse)?;
        let (staged, result) = (Unfinished::for_folder(folder).await?, result_name(format));
        let mut recording = Box::pin(self.record(sql, params)).await?;
        let read = recording.snapshots.clone();
        check_fits(&read, &options.export)?;
        let planned = recording.receipt.clone();
        let parts = parts(&planned)?;
        if let Some(name) = &options.tag {
            recording.tag_inputs(name).await?;
        }
        recording.save_as(&staged.staged.join(&result), format, !options.keeps_formulas).await?;

        let (mut sums, mut chapters) = (Vec::new(), Vec::new());
        for part in &parts {
            let own = planned.points.iter().zip(&read).filter(|it| it.0.table == part.table.name);
            // The point of a difference has only the segments that differ, so each is pinned anew.
            let whole = |it: &PinnedSnapshot| {
                PinnedSnapshot::unchecked(&it.table.without_erased(true), it.resolved.clone())
            };
            let own = Vec::from_iter(own.map(|it| whole(it.1)));
            let written = write_part(part, &own, &staged, &options, &mut sums).await;
            chapters.extend(written.map_err(|error| error.within(&part.name))?);
        }
        let delivered = recording.receipt.clone();
        self.reproduce_in(&staged.staged, &delivered, &parts).await.map_err(unfit)?;
        let receipt = recording.finish().await?;

        let title =
            std::path::absolute(folder)?.file_name().unwrap_or_default().display().to_string();
        let page = bundle_page(&title, &receipt.statement, &facts(&receipt, &result), &chapters);
        let texts = [
            (QUERY, format!("{}\n", receipt.statement)),
            (RECEIPT, receipt.to_string()),
            (REPORT, page),
        ];
        sums.extend(staged.write(texts.map(|(name, text)| (name.to_owned(), text)).into()).await?);
        sums.extend(receipt.file.as_ref().map(|file| (result, file.sha256)));
        staged.write_sums(&mut sums).await?;
        staged.finish().await.map(|()| receipt)
    }
}

fn check_fits(read: &[PinnedSnapshot], export: &ExportOptions) -> Result<()> {
    if read.iter().any(|pinned| pinned.needs_older_files) {
        return Err(Error::bad_input(
            "a bundle holds versions of tables, and not the history that this query reads; make a receipt instead",
        ));
    }
    let known: HashSet<_> =
        read.iter().flat_map(|it| it.resolved.schema.columns()).map(|it| &it.name).collect();
    export.without_columns.iter().find(|name| !known.contains(name)).map_or(Ok(()), |name| {
        Err(Error::bad_input(format!("can't leave out {name:?}: no table of the query has it")))
    })
}

fn unfit(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Erased => {
            Error::bad_input(format!("the query needs what the bundle would leave out: {error}"))
        }
        ErrorKind::Integrity | ErrorKind::OtherResult => Error::bad_input(format!(
            "the query doesn't give the same result from the exports alone, so make a receipt instead: {error}"
        )),
        _ => error,
    }
}

/// Gives the report on its first export.
async fn write_part(
    part: &Part<'_>,
    points: &[PinnedSnapshot],
    staged: &Unfinished,
    options: &BundleOptions,
    sums: &mut Vec<(String, Digest)>,
) -> Result<Option<Chapter>> {
    let Some(first) = points.first() else {
        return Ok(None);
    };
    let anchor = first.table.log().attest(part.table.anchor.0.clone(), &options.anchor).await?;
    let timestamp =
        anchor.timestamp().map(|reply| (format!("{}.tsr", part.anchor()), reply.to_vec()));
    let files = [(part.anchor(), anchor.to_string().into_bytes())].into_iter().chain(timestamp);
    sums.extend(staged.write(files.collect()).await?);
    // A name stands for that column in the table's other points too, whatever they call it.
    let columns = || points.iter().flat_map(|it| it.resolved.schema.columns());
    let withheld = columns().filter(|it| options.export.without_columns.contains(&it.name));
    let (withheld, mut chapter) = (HashSet::<_>::from_iter(withheld.map(|it| it.id)), None);
    for (snapshot, folder) in part.exports() {
        let pinned = points.iter().find(|it| it.snapshot.id == snapshot).unwrap_or(first);
        let own = pinned.resolved.schema.columns().iter().filter(|it| withheld.contains(&it.id));
        let export = options.export.clone().without_columns(own.map(|it| &it.name));
        let (folder, attested) = (staged.staged.join(folder), (&anchor, &options.anchor.attesters));
        let (_, mut own) =
            Box::pin(write_export(pinned.clone(), points, attested, &folder, &export)).await?;
        own.name.clone_from(&part.name);
        chapter.get_or_insert(own);
    }
    Ok(chapter)
}

fn facts(receipt: &Receipt, result: &str) -> Vec<String> {
    let digest = receipt.file.as_ref().map(|file| file.sha256.to_string()).unwrap_or_default();
    let file = format!("{result} has {}, and the SHA-256 {digest}.", count(receipt.rows, "row"));
    [file].into_iter().chain(receipt.conditions()).collect()
}
