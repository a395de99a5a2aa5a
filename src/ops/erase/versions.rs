//! From the rows that an erasure's filter matches to their other versions, which may have had another
//! name or address.

use ledgerlake_core::history::{History, LiveSegment};
use ledgerlake_core::schema::Column;

use super::by_key::KeyLinks;
use super::by_position::{Direction, Steps};
use super::request::Request;
use super::search::{Found, count};
use crate::context::TableContext;
use crate::error::Result;

/// What an erasure's writer should know of the versions that the filter doesn't match.
#[derive(Default)]
pub struct Versions {
    /// How many were added to those found.
    pub followed: u64,
    /// How many are later than one that was found, or have its key, and are kept.
    pub kept: u64,
    /// An event that changed what the filter compares, and through which rows couldn't be followed.
    pub lost_at: Option<u64>,
}

struct Links<'a> {
    table: &'a TableContext,
    key: Vec<Column>,
    stored: &'a [LiveSegment],
    steps: Steps,
    with_key: Found,
}

impl Links<'_> {
    /// Adds all that leads on from `rows` in one direction, but not through the rows in `stop`.
    async fn follow(&mut self, rows: &mut Found, to: Direction, stop: &Found) -> Result<()> {
        loop {
            self.steps.follow(rows, to, stop).await?;
            if self.key.is_empty() || rows.is_empty() {
                return Ok(());
            }
            let (before, links) =
                (count(rows), KeyLinks::of(self.table, &self.key, self.stored, rows).await?);
            links.follow(rows, to, stop);
            links.rows().for_each(|(id, row)| _ = self.with_key.entry(id).or_default().insert(row));
            if count(rows) == before {
                return Ok(());
            }
        }
    }
}

/// Adds the earlier versions of the rows that were `found`, and what other branches made of those.
pub async fn add_versions(
    table: &TableContext,
    request: &Request,
    (key, stored): (Vec<Column>, &[LiveSegment]),
    found: &mut Found,
) -> Result<Versions> {
    let steps = Steps::new(table, &key).await?;
    let (matched, none) = (found.clone(), Found::new());
    let mut links = Links { table, key, stored, steps, with_key: Found::new() };
    // A filter on the key has found all that the key would, unless that was changed.
    if request.compares_only(&links.key) {
        links.steps.follow(found, Direction::Back, &none).await?;
        links.key.retain(|_| *found != matched);
    }
    links.follow(found, Direction::Back, &none).await?;
    let mut followed = found.clone();
    followed
        .iter_mut()
        .for_each(|(id, rows)| matched.get(id).into_iter().for_each(|it| *rows -= it));
    followed.retain(|_, rows| !rows.is_empty());
    links.follow(&mut followed, Direction::Forward, &matched).await?;
    followed.into_iter().for_each(|(id, rows)| *found.entry(id).or_default() |= rows);

    let mut all = std::mem::take(&mut links.with_key);
    found.iter().for_each(|(&id, rows)| *all.entry(id).or_default() |= rows);
    links.steps.follow(&mut all, Direction::Forward, &none).await?;
    let [matched, found, all] = [&matched, &*found, &all].map(count);
    let matters = |history: &History| {
        let changed =
            |event: &u64| history.body(*event).info.columns.iter().any(|&id| request.compares(id));
        links.steps.lost_at.iter().copied().find(changed)
    };
    let lost_at = table.log().history(matters).await?;
    Ok(Versions { followed: found - matched, kept: all - found, lost_at })
}
