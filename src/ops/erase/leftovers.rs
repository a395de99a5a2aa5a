//! Clears away all else under the table that may hold what was erased: the files that stand-ins
//! replaced, copies of their bounds, and the files that no event names.

use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{ErasedCells, Pack, Segment, file_id_at};
use ledgerlake_core::history::LiveSegment;
use object_store::ObjectMeta;

use super::request::Request;
use super::search::{matching, reader};
use crate::context::TableContext;
use crate::error::Result;
use crate::log::list_staged;
use crate::mirror;
use crate::ops::orphans::Unreferenced;
use crate::ops::reclaim::reclaim;
use crate::segment::runs_of;
use crate::store::{is_temporary, staged_for};

/// Where a salvage sets files aside.
const STRANDED: &str = "stranded";
/// An export opens as a table.
const EXPORTED_ROWS: &str = "rows.parquet";

/// The files that may hold rows, but that are none of a writer's. Only their owner can tell.
pub async fn foreign_files(table: &TableContext) -> Result<Vec<String>> {
    let store = table.store();
    let (data, stranded, mirrored, rows) = futures::try_join!(
        store.list("data"),
        store.list(STRANDED),
        store.list(mirror::FOLDER),
        store.head(EXPORTED_ROWS)
    )?;
    let is_foreign = |file: &ObjectMeta| {
        let (path, name) = (file.location.as_ref(), file.location.filename().unwrap_or_default());
        let is_from_macos = name == ".DS_Store" || name.starts_with("._");
        let is_ours = file_id_at(path).is_some() || is_temporary(path) || mirror::is_ours(path);
        !is_ours && !is_from_macos && file.size > 0
    };
    let foreign = data.into_iter().chain(stranded).chain(mirrored).chain(rows).filter(is_foreign);
    Ok(foreign
        .map(|file| format!("{} is no file of the table, and wasn't searched", file.location))
        .collect())
}

/// Gives what it couldn't clear away, in words. `has_versions` says that the filter misses some of the rows' versions.
pub async fn clear_away(
    table: &TableContext,
    request: &Request,
    has_versions: bool,
) -> Result<Vec<String>> {
    let (log, store) = (table.log(), table.store());
    let files = store.list("data").await?;
    log.catch_up().await?;
    let mut unreferenced =
        Unreferenced::among(table, files.clone(), DateTime::<Utc>::MAX_UTC, false).await?;
    let mut remnants = Vec::new();
    // Marks hold no values, and may be those of a write that is under way.
    unreferenced.strays.retain(|_, file| Segment::id_at(file.location.as_ref()).is_some());
    for file in files
        .into_iter()
        .filter(|it| unreferenced.orphans.iter().any(|path| path == it.location.as_ref()))
        .collect::<Vec<_>>()
    {
        let Some(id) = Segment::id_at(file.location.as_ref()) else {
            continue;
        };
        if has_versions {
            tracing::warn!(
                "no event names {}, so it is searched for the filter alone, and may keep another version of these rows; expire --remove-orphans deletes it",
                file.location
            );
        }
        match table.files().read_unnamed(id, file.size).await? {
            Some(orphan) if erase_in_orphan(table, request, orphan.clone()).await? => {
                _ = unreferenced.strays.insert(id, file)
            }
            None if store.head(file.location.as_ref()).await?.is_some() => remnants.push(format!(
                "no event names {}, and it can't be searched; expire --remove-orphans deletes it",
                file.location
            )),
            _ => {}
        }
    }
    let has_values = |path: &str| {
        let target = staged_for(path).unwrap_or(path);
        Segment::id_at(target).is_some() || Pack::of_bounds_at(target).is_some()
    };
    let left =
        std::mem::take(&mut unreferenced.leftovers).into_iter().chain(list_staged(store, 0).await?);
    let mut paths =
        Vec::from_iter(left.map(|file| file.location.to_string()).filter(|it| has_values(it)));
    let deleted = store.delete_all(paths.clone()).await;
    // The event keeps a writer that is still at work from committing the file.
    let reclaimed = reclaim(table, |_| Vec::new(), &unreferenced).await;
    paths.extend(unreferenced.strays.values().map(|file| file.location.to_string()));
    if let Err(error) = deleted.and(reclaimed) {
        for path in paths {
            let is_gone = matches!(store.head(&path).await, Ok(None));
            remnants.extend((!is_gone).then(|| format!("{path} couldn't be deleted")));
        }
        remnants.push(format!("clearing away failed, and running this again finishes it: {error}"));
    }
    Ok(remnants)
}

/// An orphan may be the last copy of other people's rows, so the rest of it is kept as a new one.
/// False if it has nothing to erase.
async fn erase_in_orphan(
    table: &TableContext,
    request: &Request,
    orphan: LiveSegment,
) -> Result<bool> {
    let (own, columns) = (std::slice::from_ref(&orphan), request.erased_in(&orphan.schema));
    let Some(rows) = matching(table, request, own).await?.remove(&orphan.record.id) else {
        return Ok(false);
    };
    let cells = ErasedCells { event: 0, guarded: false, rows: runs_of(&rows).collect(), columns };
    let mut batches = reader(table).read(orphan.schema.clone(), own, Some(&cells.rows));
    let mut has_values = false;
    while let Some(batch) = batches.try_next().await? {
        let mut erased = orphan
            .schema
            .columns()
            .iter()
            .zip(batch.columns())
            .filter(|it| cells.has_column(it.0.id));
        has_values |= erased.any(|(_, values)| values.logical_null_count() < values.len());
    }
    let keeps_any = cells.columns.is_some() || rows.len() < orphan.record.rows;
    if has_values && keeps_any {
        let rest = table
            .files()
            .write_stand_in(&orphan, [cells], (table.files(), Id(rand::random())))
            .await?;
        tracing::warn!(
            "no event names {}, so what is left of it is now {}",
            orphan.record.path(),
            rest.file.path()
        );
    }
    Ok(has_values)
}
