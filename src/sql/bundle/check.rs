//! Checking a bundle.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use super::layout::{ANCHORS, EXPORTS, Part, QUERY, RECEIPT, parts, result_name};
use crate::audit::{EXPORTED, REPORT, SUMS, Verified, check_sums, read_part};
use crate::error::{Damage, Error, Mismatch, Result};
use crate::evidence::{Anchor, PublicKey, TsaCertificate, WitnessKey};
use crate::log::POINT;
use crate::sql::receipt::Receipt;
use crate::sql::session::SqlSession;
use crate::table::{AppendableTable, TableBuilder};

/// What an auditor brings to a bundle from elsewhere. [`SqlSession::bundle`] has an example.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BundleTrust {
    /// Each with the name of its table, if that was given.
    anchors: Vec<(Option<String>, Anchor)>,
    keys: Vec<(Option<String>, PublicKey)>,
    authorities: Vec<TsaCertificate>,
    witnesses: Vec<WitnessKey>,
    quorum: Option<usize>,
}

impl BundleTrust {
    /// Nothing, so a bundle that is consistent in itself passes.
    pub fn new() -> Self {
        Self::default()
    }

    /// An anchor for the table that has its id. There must be one.
    pub fn anchor(mut self, anchor: Anchor) -> Self {
        self.anchors.push((None, anchor));
        self
    }

    /// An anchor for the table of this name, which also notices two tables that were swapped.
    pub fn anchor_of(mut self, table: impl Into<String>, anchor: Anchor) -> Self {
        self.anchors.push((Some(table.into()), anchor));
        self
    }

    /// A [trusted key](TableBuilder::trust_key) for every table, so that all must be signed.
    pub fn trust_key(mut self, key: PublicKey) -> Self {
        self.keys.push((None, key));
        self
    }

    /// A trusted key for the table of this name.
    pub fn trust_key_of(mut self, table: impl Into<String>, key: PublicKey) -> Self {
        self.keys.push((Some(table.into()), key));
        self
    }

    /// [`TableBuilder::trust_tsa`] for every table. The bundle's own anchors count.
    pub fn trust_tsa(mut self, certificate: TsaCertificate) -> Self {
        self.authorities.push(certificate);
        self
    }

    /// The same for [`TableBuilder::trust_witness`].
    pub fn trust_witness(mut self, key: WitnessKey) -> Self {
        self.witnesses.push(key);
        self
    }

    /// See [`TableBuilder::witness_quorum`].
    pub fn witness_quorum(self, quorum: usize) -> Self {
        Self { quorum: Some(quorum), ..self }
    }

    /// Refuses unless all that it has is for one of these tables.
    fn check_used(&self, parts: &[Part]) -> Result<()> {
        let names = self.anchors.iter().map(|it| &it.0).chain(self.keys.iter().map(|it| &it.0));
        if let Some(name) = names.flatten().find(|name| !parts.iter().any(|it| is_called(it, name)))
        {
            return Err(Error::bad_input(format!("the bundle has no table {name:?}")));
        }
        match self.anchors.iter().find(|anchor| !parts.iter().any(|part| is_for(anchor, part))) {
            Some((_, anchor)) => {
                let problem = format!(
                    "is another table's: none in the bundle has the id {}",
                    anchor.table_id()
                );
                Err(Damage::ledger(Mismatch::AnotherTable, problem).into())
            }
            None => Ok(()),
        }
    }

    fn apply(&self, part: &Part, table: TableBuilder) -> TableBuilder {
        let anchors = self.anchors.iter().filter(|it| is_for(it, part));
        let keys =
            self.keys.iter().filter(|it| it.0.as_ref().is_none_or(|name| is_called(part, name)));
        let table = anchors.fold(table, |table, it| table.anchor(it.1.clone()));
        let table = keys.fold(table, |table, it| table.trust_key(it.1.clone()));
        let table = self.authorities.iter().cloned().fold(table, TableBuilder::trust_tsa);
        let table = self.witnesses.iter().cloned().fold(table, TableBuilder::trust_witness);
        self.quorum.into_iter().fold(table, TableBuilder::witness_quorum)
    }
}

fn is_called(part: &Part, name: &str) -> bool {
    part.name.eq_ignore_ascii_case(name)
}

fn is_for((name, anchor): &(Option<String>, Anchor), part: &Part) -> bool {
    name.as_ref()
        .map_or(anchor.table_id() == part.table.anchor.table_id(), |name| is_called(part, name))
}

/// What [`SqlSession::check_bundle`] found sound. [`SqlSession::bundle`] has an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BundleCheck {
    /// The receipt, whose query gave the result again.
    pub receipt: Receipt,
    /// What else that result depends on. See [`Receipt::conditions`].
    pub conditions: Vec<String>,
    /// The name of the file with that result.
    pub result: String,
    /// Each export, with the name of its table.
    pub exports: Vec<(String, Verified)>,
    /// The paths in the folder that are no part of the bundle, and weren't checked.
    pub other_files: Vec<String>,
}

impl SqlSession {
    /// Verifies each export of a [bundle](Self::bundle), runs its query on them, and compares the result
    /// with its file. It reads nothing outside the folder.
    pub async fn check_bundle(
        &self,
        folder: impl AsRef<Path>,
        trust: BundleTrust,
    ) -> Result<BundleCheck> {
        Box::pin(self.check_folder(folder.as_ref(), trust)).await
    }

    async fn check_folder(&self, folder: &Path, trust: BundleTrust) -> Result<BundleCheck> {
        if !folder.join(RECEIPT).exists() && !folder.join(EXPORTS).exists() {
            return Err(Error::bad_input(format!("there is no bundle in {}", folder.display())));
        }
        let malformed = |error: Error| Damage::file(RECEIPT, format!("isn't a bundle's: {error}"));
        let receipt =
            String::from_utf8_lossy(&read_part(folder, RECEIPT).await?).parse::<Receipt>();
        let receipt = match receipt {
            Err(error) if error.kind() == crate::error::ErrorKind::BadInput => {
                Err(malformed(error).into())
            }
            receipt => receipt,
        }?;
        let (parts, mut exports) = (parts(&receipt).map_err(malformed)?, Vec::new());
        trust.check_used(&parts)?;
        if read_part(folder, QUERY).await?.trim_ascii() != receipt.statement.as_bytes() {
            return Err(Damage::file(QUERY, "isn't the receipt's query").into());
        }
        for part in &parts {
            for (snapshot, name) in part.exports() {
                let table = trust
                    .apply(part, AppendableTable::builder(folder.join(&name)))
                    .expect_export(true);
                let sound = table.verify().await.map_err(|error| error.within(&name))?;
                let export = sound.export.as_ref().filter(|it| it.snapshot_id == snapshot);
                let anchor =
                    export.map(|it| &it.anchor).filter(|it| it.agrees_with(&part.table.anchor));
                let anchor = anchor.ok_or_else(|| {
                    Damage::file(&name, "isn't the export that the receipt names")
                })?;
                let timestamp =
                    anchor.timestamp().map(|it| (format!("{}.tsr", part.anchor()), it.to_vec()));
                for (name, bytes) in
                    [(part.anchor(), anchor.to_string().into_bytes())].into_iter().chain(timestamp)
                {
                    if read_part(folder, &name).await? != bytes {
                        return Err(Damage::file(name, "differs from the export's own").into());
                    }
                }
                exports.push((part.name.clone(), sound));
            }
        }
        let result = self.reproduce_in(folder, &receipt, &parts).await?;
        check_sums(folder, &[RECEIPT, REPORT]).await?;
        let (other_files, conditions) =
            (other_files(folder, &parts, &result)?, receipt.conditions());
        Ok(BundleCheck { receipt, conditions, result, exports, other_files })
    }

    /// Gives the name of the result's file.
    pub(super) async fn reproduce_in(
        &self,
        folder: &Path,
        receipt: &Receipt,
        parts: &[Part<'_>],
    ) -> Result<String> {
        let file = receipt.file.as_ref().ok_or_else(|| Damage::file(RECEIPT, "names no file"))?;
        let result = result_name(file.format.parse()?);
        if !folder.join(&result).is_file() {
            return Err(Damage::file(result, "is missing").into());
        }
        let (mut tables, mut scratch) = (Vec::new(), Vec::new());
        for part in parts {
            let exports = Vec::from_iter(part.exports().map(|(_, name)| folder.join(name)));
            let place = match &exports[..] {
                [only] => only.clone(),
                _ => {
                    let joined = spawn_blocking(move || join(&exports)).await??;
                    let place = joined.path().to_owned();
                    scratch.push(joined);
                    place
                }
            };
            tables.push(AppendableTable::builder(place).reading_vouched().open().await?);
        }
        let mut recording = Box::pin(self.reproduce(receipt, &tables)).await?;
        recording.check_file(folder.join(&result)).await?;
        recording.finish().await.map(|_| result)
    }
}

/// What lies beside the bundle's own files, where a reader might take it for one.
fn other_files(folder: &Path, parts: &[Part], result: &str) -> Result<Vec<String>> {
    let exports = Vec::from_iter(parts.iter().flat_map(Part::exports).map(|it| it.1));
    let top = [QUERY, RECEIPT, REPORT, SUMS, ANCHORS, EXPORTS, result];
    let mut own = HashSet::<_>::from_iter(top.map(str::to_owned));
    own.extend(parts.iter().flat_map(|part| [part.anchor(), format!("{}.tsr", part.anchor())]));
    for export in &exports {
        own.extend(
            EXPORTED.map(|name| format!("{export}/{name}")).into_iter().chain([export.clone()]),
        );
    }
    let mut others = Vec::new();
    for within in ["", ANCHORS, EXPORTS].into_iter().chain(exports.iter().map(String::as_str)) {
        for entry in fs::read_dir(folder.join(within))? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let path = format!("{within}/{name}").trim_start_matches('/').to_owned();
            others.extend((!own.contains(&path) && !name.starts_with('.')).then_some(path));
        }
    }
    others.sort();
    Ok(others)
}

/// One table with the files of several exports. They leave out the same of any segment that they share.
fn join(exports: &[PathBuf]) -> Result<TempDir> {
    fn link(from: &Path, to: &Path) -> std::io::Result<()> {
        if from.is_dir() {
            fs::create_dir_all(to)?;
            return from
                .read_dir()?
                .try_for_each(|it| it.and_then(|it| link(&it.path(), &to.join(it.file_name()))));
        }
        match from.is_file() && !to.exists() {
            true => fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop)),
            false => Ok(()),
        }
    }
    let (joined, mut stand_ins) = (tempfile::tempdir()?, BTreeMap::new());
    for export in exports {
        ["_ledger", "data"]
            .iter()
            .try_for_each(|name| link(&export.join(name), &joined.path().join(name)))?;
        let point: Value =
            serde_json::from_slice(&fs::read(export.join(POINT))?).unwrap_or_default();
        let listed = point["stand_ins"].as_array().into_iter().flatten();
        stand_ins.extend(listed.map(|it| (it["segment"].to_string(), it.clone())));
    }
    let point = json!({"stand_ins": Vec::from_iter(stand_ins.into_values())});
    fs::write(joined.path().join(POINT), point.to_string())?;
    Ok(joined)
}
