//! Copies a point's segments into an export, without what the auditor mustn't get.
//!
//! That is left out as an erasure would take it, so the rest can still be held to the ledger.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::{ErasedCells, RowSet, file_id_of};
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::{ColumnId, TableSchema};

use crate::error::{Error, Result};
use crate::log::NO_EVENT;
use crate::read::PinnedSnapshot;
use crate::runtime::cores;
use crate::segment::{Files, Positions, Recheck, positions_in, runs_of};

/// Which of a segment's columns and rows are wanted.
pub struct Wanted<'a> {
    /// The point's columns, less those that are withheld.
    pub schema: &'a TableSchema,
    pub withheld: &'a HashSet<ColumnId>,
    /// Whether dropped columns and hidden rows stay in the files.
    pub whole_files: bool,
    /// The other points that are handed over with it. Their exports then leave out the same of a segment.
    pub beside: &'a [PinnedSnapshot],
}

impl Wanted<'_> {
    async fn left_out(
        &self,
        pinned: &PinnedSnapshot,
        live: &LiveSegment,
        sharing: &[(&PinnedSnapshot, &LiveSegment)],
    ) -> Result<Vec<ErasedCells>> {
        let (mut hidden, mut schemas) =
            (Positions::clone(&*pinned.hidden_in(live).await?), vec![self.schema]);
        for (other, shared) in sharing {
            hidden &= &*other.hidden_in(shared).await?;
            schemas.push(&other.resolved.schema);
        }
        let is_left_out = |id: &ColumnId| {
            let is_needed = self.whole_files || schemas.iter().any(|it| it.column(*id).is_some());
            self.withheld.contains(id) || !is_needed
        };
        let mut columns =
            Vec::from_iter(live.schema.columns().iter().map(|it| it.id).filter(is_left_out));
        columns.sort_unstable();
        let blank = live.stand_in.as_ref().map(|it| it.blank_rows());
        let has_rows =
            !self.whole_files && !hidden.is_subset(&positions_in(blank.unwrap_or_default().runs()));
        let cells = |rows, columns| ErasedCells { event: NO_EVENT, guarded: false, rows, columns };
        let columns =
            (!columns.is_empty()).then(|| cells(RowSet::all(live.record.rows), Some(columns)));
        Ok(columns
            .into_iter()
            .chain(has_rows.then(|| cells(runs_of(&hidden).collect(), None)))
            .collect())
    }

    /// Gives the segments as the export has them. The copies are hashed whole as well, since that is
    /// the digest that the checker knows.
    pub async fn copy(&self, pinned: &PinnedSnapshot, to: &Files) -> Result<Vec<LiveSegment>> {
        let (files, mut sharing) = (pinned.table.files(), HashMap::<_, Vec<_>>::new());
        for other in self.beside {
            for live in &other.snapshot.segments {
                sharing.entry(live.record.id).or_default().push((other, live));
            }
        }
        let sharing = &sharing;
        let copy = |live: LiveSegment| async move {
            let sharing = sharing.get(&live.record.id).map_or(&[][..], Vec::as_slice);
            let left_out = self.left_out(pinned, &live, sharing).await?;
            if left_out.is_empty() {
                files.reader_of(&live).prove_all().await?;
                files.copy(live.file().clone(), to.store(), live.file().path()).await?;
                return Ok(live);
            }
            let stand_in = files.write_stand_in(&live, left_out, (to, Id(rand::random()))).await?;
            Ok::<_, Error>(LiveSegment { stand_in: Some(stand_in.into()), ..live })
        };
        // All run to their end, or a file might appear after the export was cleared away.
        let copies = futures::stream::iter(pinned.snapshot.segments.clone())
            .map(copy)
            .buffered(cores().max(4));
        let copies: Result<Vec<_>> = copies.boxed().collect::<Vec<_>>().await.into_iter().collect();
        let marks = files.copy_marks(pinned.marks(), to.store()).await.map_err(|(_, error)| error);
        let copies = match marks.and(copies) {
            Ok(copies) => copies,
            Err(error) => {
                let file = error.damage().first().and_then(|piece| file_id_of(&piece.subject));
                return Err(pinned.diagnose(file.unwrap_or_default(), error).await);
            }
        };
        let hashed = to
            .check_whole(copies.iter().map(|live| live.file().clone()).collect(), Recheck::Always);
        hashed.map(|(_, outcome)| outcome.map(drop)).try_collect::<()>().await.map(|()| copies)
    }

    /// Warns of what the export holds beyond its point.
    pub fn warn(&self, copies: &[LiveSegment]) {
        let is_dropped_field = |live: &LiveSegment| {
            let kept =
                live.schema.columns().iter().filter(|it| self.schema.column(it.id).is_some());
            kept.flat_map(|column| column.walk())
                .any(|field| self.schema.column(field.id).is_none())
        };
        if copies.iter().any(is_dropped_field) {
            tracing::warn!(
                "the export's files hold fields that were dropped from its structs; those of a compacted point don't"
            );
        }
        let has_bounds = |live: &&LiveSegment| {
            let withheld = self.withheld.iter().filter_map(|&id| live.schema.column(id));
            let mut leaves = withheld.flat_map(|column| column.walk());
            live.record.has_inline_bounds()
                && leaves.any(|it| live.record.bounds_of(it.id).is_some())
        };
        if let Some(live) = copies.iter().find(has_bounds) {
            tracing::warn!(
                "events of format 1, such as event {}, show the least and greatest values of the columns that are left out",
                live.added_by
            );
        }
    }
}
