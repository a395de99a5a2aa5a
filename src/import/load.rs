//! Streams the rows of all the files, and checks on the way that the plan holds for them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt};
use tokio::task::spawn_blocking;

use super::csv::Totals;
use super::input::{Input, Tap};
use super::notes::Notes;
use super::plan::{Form, Plan, Reach};
use super::precedent::Setting;
use super::reading::{self, Parsed, Step, Steps};
use super::rules::Rules;
use super::seen::Members;
use super::values::{Findings, Origin, check_doubts, settle};
use crate::error::{Error, Result};
use crate::ledger::{Digest, InputInfo};
use crate::progress::Meter;
use crate::table::{InputList, Rows};
use crate::threads::cores;

/// One core splits the text, and that keeps no more than this many others busy.
const MAX_JOBS: usize = 4;

/// A plan that the first rows got wrong is given up within this many batches.
const BATCHES_BETWEEN_CHECKS: u64 = 16;

pub struct Load {
    pub inputs: Arc<[Input]>,
    pub rules: Arc<Rules>,
    pub plan: Plan,
    /// Of the files that have been read to their end.
    pub read: InputList,
    /// The digests that the files must have, if those were taken before.
    digests: Option<Arc<[Digest]>>,
    types: HashMap<String, DataType>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// The plan's evidence, and that of the rows read since.
    seen: Members,
    file: InFile,
    batches: u64,
    notes: Notes,
    halt: Option<Halt>,
}

/// Of the file at hand.
#[derive(Default)]
struct InFile {
    seen: Members,
    rows: u64,
    totals: Totals,
}

/// Why the files, and not the place that their rows went to, ended a load.
#[derive(Clone, Copy, PartialEq)]
pub enum Halt {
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
    pub fn new(
        inputs: Arc<[Input]>,
        rules: Arc<Rules>,
        digests: Option<Arc<[Digest]>>,
        plan: Plan,
    ) -> Arc<Self> {
        let fields = plan.schema.written().fields().iter();
        let types = fields.map(|field| (field.name().clone(), field.data_type().clone())).collect();
        let tally = Tally { seen: plan.seen.clone(), ..Tally::default() };
        Arc::new(Self {
            inputs,
            rules,
            plan,
            read: InputList::default(),
            digests,
            types,
            tally: tally.into(),
        })
    }

    pub fn written_type(&self, name: &str) -> Result<DataType> {
        self.types.get(name).cloned().ok_or_else(Input::changed)
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn halt(&self) -> Option<Halt> {
        self.tally().halt
    }

    pub fn notes(&self) -> Notes {
        self.tally().notes.clone()
    }

    pub fn rows(self: &Arc<Self>) -> Rows {
        let meter = Meter::start("append", self.inputs.iter().map(|input| input.size).sum());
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
        let batches =
            pieces.filter_map(move |piece| std::future::ready(load.take(piece).transpose()));
        Rows::from_stream(self.plan.schema.declared().clone(), batches)
    }

    /// Pieces come in order, so each belongs to the first file that hasn't ended.
    fn take(&self, piece: Result<Piece>) -> Result<Option<RecordBatch>> {
        let (tally, file) = (&mut *self.tally(), self.read.lock().len());
        let taken = piece.and_then(|piece| match piece {
            Piece::Rows(parsed) => self.add(file, parsed, tally).map(Some),
            Piece::End(sha256, notes) => self.end(file, sha256, notes, tally).map(|()| None),
        });
        tally.halt = tally.halt.or(taken.is_err().then_some(Halt::Failed));
        taken.map_err(|error| {
            self.inputs.get(file).map_or(error.clone(), |input| error.within(input))
        })
    }

    fn add(&self, file: usize, parsed: Parsed, tally: &mut Tally) -> Result<RecordBatch> {
        tally.file.seen.merge(parsed.seen)?;
        tally.file.rows += parsed.rows.num_rows() as u64;
        tally.batches += 1;
        if let Some((own, lines)) = parsed.cells.filter(|_| self.rules.options.last_line.is_none())
        {
            tally.file.totals.add(&own, &lines)?;
        }
        if tally.batches.is_multiple_of(BATCHES_BETWEEN_CHECKS) && self.plan.reach == Reach::Start {
            self.check(file, tally.file.seen.clone(), tally)?;
        }
        Ok(parsed.rows)
    }

    fn end(
        &self,
        file: usize,
        sha256: Digest,
        notes: Vec<String>,
        tally: &mut Tally,
    ) -> Result<()> {
        if self.digests.as_ref().is_some_and(|digests| digests[file] != sha256) {
            return Err(Input::changed());
        }
        let (input, recipe) = (&self.inputs[file], &self.plan.recipes[file]);
        let InFile { seen, rows, totals } = std::mem::take(&mut tally.file);
        let mut present = recipe.columns.clone();
        present.extend(self.plan.names().find_all(&seen.names()).into_iter().flatten());
        let empty_objects = seen.empty_objects();
        let mut findings = self.check(file, seen, tally)?;
        totals.finish()?;
        findings.notes.extend(empty_objects.iter().map(|name| {
            format!("column {name:?} has only {{}}, which is null where the column has no fields")
        }));
        if let Some(lacking) = self.plan.names().lacking(&present).filter(|_| rows > 0) {
            findings.notes.push(format!("{lacking}, so its rows get nulls there"));
        }
        if rows == 0 {
            self.check_empty(input)?;
            findings.notes.push("it has no rows".to_owned());
        }
        tally.notes.add(input, notes.into_iter().chain(findings.notes));
        let (given, inferred) =
            (self.rules.options.settings(), self.inferred(file, findings.settings));
        self.read.lock().push(InputInfo {
            name: input.name.clone(),
            sha256,
            rows,
            options: given.iter().map(Setting::to_string).collect(),
            inferred: inferred.difference(&given).map(Setting::to_string).collect(),
        });
        Ok(())
    }

    /// One file among several may be a failed export, though a folder's parts are often empty.
    /// The table itself refuses to have rows replaced by none at all.
    fn check_empty(&self, input: &Input) -> Result<()> {
        let options = &self.rules.options;
        let why = match (self.rules.replaces && self.inputs.len() > 1, options.strict) {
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
        settings.extend(self.inputs[file].format.map(Setting::Format));
        let form = &self.plan.recipes[file].form;
        if let Form::Csv(layout, _) = form {
            settings.insert(Setting::Delimiter(layout.dialect.delimiter.into()));
            settings.extend(
                layout
                    .has_header
                    .then(|| Setting::Other(format!("header-line={}", layout.first_line))),
            );
        }
        if matches!(form, Form::Csv(..) | Form::Json(_)) {
            settings.extend(self.rules.inherited.iter().cloned());
        }
        settings
    }

    /// Refuses if a file's text so far leads to other ways or columns than were planned.
    fn check(&self, file: usize, mut seen: Members, tally: &mut Tally) -> Result<Findings> {
        let (cells, planned) = match &self.plan.recipes[file].form {
            Form::Csv(layout, ways) => (Some((layout.dialect.delimiter, layout.width)), ways),
            Form::Json(ways) => (None, ways),
            _ => return Ok(Findings::default()),
        };
        let (plan, mut findings) = (&self.plan, Findings::default());
        let holds = || {
            let ways = settle(&mut seen, Origin { file, cells }, &self.rules, &mut findings)?;
            if plan.reach == Reach::Start {
                let columns = plan.names().find_all(&seen.names());
                let columns: Vec<_> =
                    columns.into_iter().collect::<Option<_>>().ok_or_else(Input::changed)?;
                tally.seen.merge(plan.columns.named(&columns, seen))?;
                check_doubts(&tally.seen, &self.inputs, &self.rules)?;
                (plan.columns.schema(&tally.seen)? == plan.schema)
                    .then_some(())
                    .ok_or_else(Input::changed)?;
            }
            (ways == *planned).then_some(()).ok_or_else(Input::changed)
        };
        holds().inspect_err(|_| tally.halt = Some(Halt::InDoubt)).map(|()| findings)
    }
}

/// Goes through the files in order.
struct Cursor {
    load: Arc<Load>,
    meter: Arc<Meter>,
    file: usize,
    open: Option<(Tap, Steps)>,
}

impl Cursor {
    /// An error comes as work, so that it keeps its place among the pieces.
    fn next(&mut self) -> Option<Work> {
        let step = (self.file < self.load.inputs.len()).then(|| self.step())?;
        Some(step.unwrap_or_else(|error| {
            self.file = usize::MAX;
            Box::new(|| Err(error))
        }))
    }

    fn step(&mut self) -> Result<Work> {
        let input = &self.load.inputs[self.file];
        let (tap, mut steps) = match self.open.take() {
            Some(open) => open,
            None => {
                let tap = input.tap(&self.meter, true)?;
                (tap.clone(), reading::open(&self.load, self.file, &tap)?)
            }
        };
        match steps()? {
            Step::Rows(job) => {
                self.open = Some((tap, steps));
                Ok(Box::new(|| job().map(Piece::Rows)))
            }
            Step::End(notes) => {
                let sha256 = tap.finish()?;
                input.check_unchanged()?;
                self.file += 1;
                Ok(Box::new(move || Ok(Piece::End(sha256, notes))))
            }
        }
    }
}
