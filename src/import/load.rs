//! Streams the rows of all the files, and checks on the way that the plan holds for them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::InputInfo;
use tokio::task::spawn_blocking;

use super::csv::Totals;
use super::decode::{self, Chunk, Chunks, Parsed, PlannedFiles};
use super::input::{Input, Tap};
use super::notices::Notices;
use super::observed_schema::ObservedFields;
use super::plan::{Form, Reach};
use super::recorded_settings::Setting;
use super::values::{Findings, Origin, check_ambiguities, infer_locale};
use crate::error::{Error, Result};
use crate::ops::{InputList, Rows};
use crate::runtime::{Meter, cores};
use crate::scan::Batches;

/// One core splits the text, and that keeps no more than this many others busy.
const MAX_JOBS: usize = 4;

/// A plan that the first rows got wrong is given up within this many batches.
const BATCHES_BETWEEN_CHECKS: u64 = 16;

pub struct Load {
    pub files: Arc<PlannedFiles>,
    /// Of the files that have been read to their end.
    pub read: InputList,
    /// The digests that the files must have, if those were taken before.
    digests: Option<Arc<[Digest]>>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// The plan's evidence, and that of the rows read since.
    seen: ObservedFields,
    file: InFile,
    batches: u64,
    notices: Notices,
    stop_reason: Option<StopReason>,
}

/// Of the file at hand.
#[derive(Default)]
struct InFile {
    seen: ObservedFields,
    rows: u64,
    totals: Totals,
}

/// Why the files, and not the place that their rows went to, ended a load.
#[derive(Clone, Copy, PartialEq)]
pub enum StopReason {
    Failed,
    /// The rows so far called for another plan. The rest may yet lead back to this one.
    InDoubt,
}

enum Piece {
    Rows(Parsed),
    End(Digest, Vec<String>),
}

type Work = Box<dyn FnOnce() -> Result<Piece> + Send>;

impl Load {
    pub fn new(files: Arc<PlannedFiles>, digests: Option<Arc<[Digest]>>) -> Arc<Self> {
        let tally = Tally { seen: files.plan.seen.clone(), ..Tally::default() };
        Arc::new(Self { files, read: InputList::default(), digests, tally: tally.into() })
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stop_reason(&self) -> Option<StopReason> {
        self.tally().stop_reason
    }

    pub fn notices(&self) -> Notices {
        self.tally().notices.clone()
    }

    pub fn rows(self: &Arc<Self>) -> Rows {
        Rows::from_stream(self.files.plan.schema.declared().clone(), self.batches())
    }

    pub fn batches(self: &Arc<Self>) -> Batches {
        let meter = Meter::start("append", self.files.inputs.iter().map(|input| input.size).sum());
        let cursor = Cursor { load: self.clone(), meter: meter.into(), file: 0, open: None };
        let work = futures::stream::try_unfold(cursor, |mut cursor| async {
            spawn_blocking(move || cursor.next().map(|work| (work, cursor)))
                .await
                .map_err(Error::from)
        });
        let pieces = work
            .map_ok(|work| async { spawn_blocking(work).await? })
            .try_buffered(cores().min(MAX_JOBS) + 1);
        let load = self.clone();
        pieces.filter_map(move |piece| std::future::ready(load.take(piece).transpose())).boxed()
    }

    /// Pieces come in order, so each belongs to the first file that hasn't ended.
    fn take(&self, piece: Result<Piece>) -> Result<Option<RecordBatch>> {
        let (tally, file) = (&mut *self.tally(), self.read.lock().len());
        let taken = piece.and_then(|piece| match piece {
            Piece::Rows(parsed) => self.add(file, parsed, tally).map(Some),
            Piece::End(sha256, notices) => self.end(file, sha256, notices, tally).map(|()| None),
        });
        tally.stop_reason = tally.stop_reason.or(taken.is_err().then_some(StopReason::Failed));
        taken.map_err(|error| {
            self.files.inputs.get(file).map_or(error.clone(), |input| error.within(input))
        })
    }

    fn add(&self, file: usize, parsed: Parsed, tally: &mut Tally) -> Result<RecordBatch> {
        tally.file.seen.merge(parsed.seen)?;
        tally.file.rows += parsed.rows.num_rows() as u64;
        tally.batches += 1;
        if let Some((own, lines)) =
            parsed.cells.filter(|_| self.files.rules.options.last_line.is_none())
        {
            tally.file.totals.add(&own, &lines)?;
        }
        if tally.batches.is_multiple_of(BATCHES_BETWEEN_CHECKS)
            && self.files.plan.reach == Reach::Start
        {
            self.check(file, tally.file.seen.clone(), tally)?;
        }
        Ok(parsed.rows)
    }

    fn end(
        &self,
        file: usize,
        sha256: Digest,
        notices: Vec<String>,
        tally: &mut Tally,
    ) -> Result<()> {
        if self.digests.as_ref().is_some_and(|digests| digests[file] != sha256) {
            return Err(Input::changed());
        }
        let (input, file_plan) = (&self.files.inputs[file], &self.files.plan.file_plans[file]);
        let InFile { seen, rows, totals } = std::mem::take(&mut tally.file);
        let mut present = file_plan.columns.clone();
        present.extend(self.files.plan.names().find_all(&seen.names()).into_iter().flatten());
        let empty_objects = seen.empty_objects();
        let mut findings = self.check(file, seen, tally)?;
        totals.finish()?;
        findings.notices.extend(empty_objects.iter().map(|name| {
            format!("column {name:?} has only {{}}, which is null where the column has no fields")
        }));
        if let Some(lacking) = self.files.plan.names().lacking(&present).filter(|_| rows > 0) {
            findings.notices.push(format!("{lacking}, so its rows get nulls there"));
        }
        if rows == 0 {
            self.check_empty(input)?;
            findings.notices.push("it has no rows".to_owned());
        }
        tally.notices.add(input, notices.into_iter().chain(findings.notices));
        let (given, inferred) =
            (self.files.rules.options.settings(), self.inferred(file, findings.settings));
        let mut read = InputInfo::new(input.recorded_name(), sha256, rows);
        read.options = given.iter().map(Setting::to_string).collect();
        read.inferred = inferred.difference(&given).map(Setting::to_string).collect();
        self.read.lock().push(read);
        Ok(())
    }

    /// One file among several may be a failed export, though a folder's parts are often empty.
    /// The table itself refuses to have rows replaced by none at all.
    fn check_empty(&self, input: &Input) -> Result<()> {
        let options = &self.files.rules.options;
        let why = match (self.files.rules.replaces && self.files.inputs.len() > 1, options.strict) {
            _ if options.allow_empty || input.is_in_folder => return Ok(()),
            (true, _) => "is to replace some; --allow-empty lets it",
            (_, true) => "--strict refuses that",
            _ => return Ok(()),
        };
        Err(Error::bad_input(format!("it has no rows, and {why}")))
    }

    /// How the file was read, with what its `values` settled.
    fn inferred(&self, file: usize, values: Vec<Setting>) -> BTreeSet<Setting> {
        let mut settings = BTreeSet::from_iter(values);
        settings.extend(self.files.inputs[file].format.map(Setting::Format));
        let form = &self.files.plan.file_plans[file].form;
        if let Form::Csv(layout, _) = form {
            settings.insert(Setting::Delimiter(layout.dialect.delimiter.into()));
            settings.extend(
                layout
                    .has_header
                    .then(|| Setting::Other(format!("header-line={}", layout.first_line))),
            );
        }
        if matches!(form, Form::Csv(..) | Form::Json(_)) {
            settings.extend(self.files.rules.inherited.iter().cloned());
        }
        settings
    }

    /// Refuses if a file's text so far leads to other ways or columns than were planned.
    fn check(&self, file: usize, mut seen: ObservedFields, tally: &mut Tally) -> Result<Findings> {
        let (cells, planned) = match &self.files.plan.file_plans[file].form {
            Form::Csv(layout, locale) => (Some((layout.dialect.delimiter, layout.width)), locale),
            Form::Json(locale) => (None, locale),
            _ => return Ok(Findings::default()),
        };
        let (plan, mut findings) = (&self.files.plan, Findings::default());
        let holds = || {
            let locale =
                infer_locale(&mut seen, Origin { file, cells }, &self.files.rules, &mut findings)?;
            if plan.reach == Reach::Start {
                let columns = plan.names().find_all(&seen.names());
                let columns: Vec<_> =
                    columns.into_iter().collect::<Option<_>>().ok_or_else(Input::changed)?;
                tally.seen.merge(plan.columns.named(&columns, seen))?;
                check_ambiguities(&tally.seen, &self.files.inputs, &self.files.rules)?;
                (plan.columns.schema(&tally.seen)? == plan.schema)
                    .then_some(())
                    .ok_or_else(Input::changed)?;
            }
            (locale == *planned).then_some(()).ok_or_else(Input::changed)
        };
        holds().inspect_err(|_| tally.stop_reason = Some(StopReason::InDoubt)).map(|()| findings)
    }
}

/// Goes through the files in order.
struct Cursor {
    load: Arc<Load>,
    meter: Arc<Meter>,
    file: usize,
    open: Option<(Tap, Chunks)>,
}

impl Cursor {
    /// An error comes as work, so that it keeps its place among the pieces.
    fn next(&mut self) -> Option<Work> {
        let step = (self.file < self.load.files.inputs.len()).then(|| self.step())?;
        Some(step.unwrap_or_else(|error| {
            self.file = usize::MAX;
            Box::new(|| Err(error))
        }))
    }

    fn step(&mut self) -> Result<Work> {
        let input = &self.load.files.inputs[self.file];
        let (tap, mut chunks) = match self.open.take() {
            Some(open) => open,
            None => {
                let tap = input.tap(&self.meter, true)?;
                (tap.clone(), decode::open(&self.load.files, self.file, &tap)?)
            }
        };
        match chunks()? {
            Chunk::Rows(job) => {
                self.open = Some((tap, chunks));
                Ok(Box::new(|| job().map(Piece::Rows)))
            }
            Chunk::End(notices) => {
                let sha256 = tap.finish()?;
                input.check_unchanged()?;
                self.file += 1;
                Ok(Box::new(move || Ok(Piece::End(sha256, notices))))
            }
        }
    }
}
