//! Streams the rows of all the files, and checks on the way that the plan holds for them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt};
use tokio::task::spawn_blocking;

use super::input::{Input, Tap};
use super::notes::Notes;
use super::options::Rules;
use super::plan::{Form, Plan, Reach, conclude};
use super::reading::{self, Step, Steps};
use super::seen::Members;
use super::values::Evidence;
use crate::error::{Error, Result};
use crate::ledger::{Digest, InputInfo};
use crate::progress::Meter;
use crate::schema::plain;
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

struct Tally {
    /// The plan's evidence, and that of the rows read since.
    seen: Members,
    /// Of the file at hand.
    in_file: Members,
    rows: u64,
    batches: u64,
    notes: Notes,
    halt: Option<Halt>,
}

/// Why the files, and not the place that their rows went to, ended a load.
#[derive(Clone, Copy, PartialEq)]
pub enum Halt {
    Failed,
    /// The rows so far called for another plan. The rest may yet lead back to this one.
    InDoubt,
}

enum Piece {
    Rows(RecordBatch, Members),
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
        let (seen, notes) = (plan.seen.clone(), plan.notes.clone());
        let tally =
            Tally { seen, in_file: Members::default(), rows: 0, batches: 0, notes, halt: None };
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
            Piece::Rows(batch, seen) => {
                tally.in_file.merge(seen)?;
                (tally.rows, tally.batches) =
                    (tally.rows + batch.num_rows() as u64, tally.batches + 1);
                if tally.batches % BATCHES_BETWEEN_CHECKS == 0 && self.plan.reach == Reach::Start {
                    let checked =
                        self.check(file, tally.in_file.clone(), &mut tally.seen, &mut Vec::new());
                    checked.inspect_err(|_| tally.halt = Some(Halt::InDoubt))?;
                }
                Ok(Some(batch))
            }
            Piece::End(sha256, notes) => self.end(file, sha256, notes, tally).map(|()| None),
        });
        tally.halt = tally.halt.or(taken.is_err().then_some(Halt::Failed));
        taken.map_err(|error| {
            self.inputs.get(file).map_or(error.clone(), |input| error.within(input))
        })
    }

    fn end(
        &self,
        file: usize,
        sha256: Digest,
        mut notes: Vec<String>,
        tally: &mut Tally,
    ) -> Result<()> {
        if self.digests.as_ref().is_some_and(|digests| digests[file] != sha256) {
            return Err(Input::changed());
        }
        let checked =
            self.check(file, std::mem::take(&mut tally.in_file), &mut tally.seen, &mut notes);
        checked.inspect_err(|_| tally.halt = Some(Halt::InDoubt))?;
        let (input, rows) = (&self.inputs[file], std::mem::take(&mut tally.rows));
        notes.extend((rows == 0).then(|| "it has no rows".to_owned()));
        tally.notes.add(input, notes);
        self.read.lock().push(InputInfo { name: input.name.clone(), sha256, rows });
        Ok(())
    }

    /// Refuses if a CSV file's values so far lead to other ways or types than were planned.
    fn check(
        &self,
        file: usize,
        mut in_file: Members,
        seen: &mut Members,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let Form::Csv(layout, planned) = &self.plan.recipes[file].form else {
            return Ok(());
        };
        let ways = conclude(&mut in_file, layout.habit(), &self.rules, notes)?;
        let names: Vec<_> = in_file.names().into_iter().map(str::to_owned).collect();
        seen.merge(in_file)?;
        let holds = |name: &String| {
            let found = seen.get(name).map(|seen| seen.data_type(Evidence::data_type));
            self.plan.names.known(name).is_some()
                || found.as_ref().map(plain) == self.types.get(name)
        };
        if names.is_empty() || (ways == *planned && names.iter().all(holds)) {
            Ok(())
        } else {
            Err(Input::changed())
        }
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
                Ok(Box::new(|| job().map(|(batch, seen)| Piece::Rows(batch, seen))))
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
