//! One append of files, from their paths to its event.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::task::spawn_blocking;

use super::files;
use super::input::{Input, Tap};
use super::load::{Halt, Load};
use super::notes::Notes;
use super::options::ImportOptions;
use super::plan::{Plan, Reach};
use super::precedent::{Precedent, Setting};
use super::rules::Rules;
use crate::error::{Error, Result};
use crate::history::Point;
use crate::ledger::{Digest, Hasher, Idempotency, InputInfo};
use crate::progress::Meter;
use crate::table::{AppendableTable, EventInfo, Replaced};

pub struct Import<'a> {
    table: &'a AppendableTable,
    inputs: Arc<[Input]>,
    rules: Arc<Rules>,
    replaced: Option<Replaced>,
    /// With the digest of each file.
    once: Option<(Idempotency, Arc<[Digest]>)>,
}

pub enum Started<'a> {
    Repeat(Box<EventInfo>),
    New(Import<'a>),
}

impl<'a> Import<'a> {
    pub fn start(
        table: &'a AppendableTable,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: ImportOptions,
        replaced: Option<Replaced>,
    ) -> BoxFuture<'a, Result<Started<'a>>> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let open = move || -> Result<_> {
            let inputs = files::inputs(&paths, &options)?;
            let once = options.key.clone().map(|key| keyed(key, &inputs)).transpose()?;
            Ok((inputs, options, once))
        };
        Box::pin(async move {
            let (inputs, options, mut once) = spawn_blocking(open).await??;
            if let Some(((once, _), replaced)) = once.as_mut().zip(replaced.as_ref()) {
                once.input_sha256 = replaced.qualifier()?(once.input_sha256);
            }
            // The files of a repeat need no longer fit the table.
            if let Some((once, _)) = &once
                && table.has_key(&once.key).await?
                && let Some(original) = table.repeat(once)?
            {
                return check_repeat(&original, &options)
                    .map(|()| Started::Repeat(original.into()));
            }
            let formats = inputs.iter().filter_map(|input| input.format).collect();
            let mut precedent = Precedent::default();
            table.for_each_input(|input| precedent.add(input, &formats));
            let rules = Rules::new(options, precedent, replaced.is_some())?.into();
            Ok(Started::New(Self { table, inputs: inputs.into(), rules, replaced, once }))
        })
    }

    async fn plan(&self, reach: Reach) -> Result<Plan> {
        let known =
            self.table.head().map(|_| self.table.table_schema(Point::Latest)).transpose()?;
        let (inputs, rules) = (self.inputs.clone(), self.rules.clone());
        spawn_blocking(move || Plan::make(&inputs, known, &rules, reach)).await?
    }

    /// Gives the load that succeeded. If it `commits`, also any event, and otherwise how many
    /// rows it would replace.
    pub async fn run(&self, commits: bool) -> Result<(Arc<Load>, Option<EventInfo>, u64)> {
        // What the first rows leave open, later ones may settle.
        let mut plan = match self.plan(Reach::Start).await {
            Err(_) => self.plan(Reach::Whole).await?,
            Ok(plan) => plan,
        };
        loop {
            let (once, digests) = self.once.clone().unzip();
            let load = Load::new(self.inputs.clone(), self.rules.clone(), digests, plan);
            let rows = load
                .rows()
                .add_columns(self.rules.options.add_columns)
                .strict(self.rules.options.strict)
                .allow_empty(self.rules.options.allow_empty)
                .replacing(self.replaced.clone())
                .of_files(load.read.clone(), once);
            let outcome = match commits {
                true => self.table.load(rows).await.map(|event| (event, 0)),
                false => self.table.rehearse(rows).await.map(|replaced| (None, replaced)),
            };
            match outcome {
                Ok((event, replaced)) => {
                    event.iter().try_for_each(|event| check_repeat(event, &self.rules.options))?;
                    for setting in &self.rules.inherited {
                        tracing::info!("--{setting} holds, as it did for earlier loads");
                    }
                    load.notes().tell(|note| tracing::info!("{note}"));
                    self.warn_of_doubles(&load.read.lock(), event.as_ref());
                    return Ok((load, event, replaced));
                }
                Err(error) if load.halt().is_some() && load.plan.reach == Reach::Start => {
                    plan = self.plan(Reach::Whole).await?;
                    if plan.reads_like(&load.plan) && load.halt() == Some(Halt::Failed) {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn warn_of_doubles(&self, read: &[InputInfo], own: Option<&EventInfo>) {
        let mut earlier = self.table.appends_of(read, own.map(|own| own.event));
        earlier.retain(|_, _| self.replaced.is_none());
        let (mut warnings, mut firsts) = (Notes::default(), HashMap::new());
        for (input, read) in self.inputs.iter().zip(read).filter(|(_, read)| read.rows > 0) {
            let first = *firsts.entry((read.sha256, &input.path_columns)).or_insert(input);
            let warning = match earlier.get(&read.sha256) {
                Some(event) => format!("event {event} already appended the same bytes"),
                None if !std::ptr::eq(first, input) => format!("it has the same bytes as {first}"),
                None => continue,
            };
            warnings.add(input, [warning]);
        }
        warnings.tell(|warning| tracing::warn!("{warning}"));
    }
}

/// The same bytes give other rows under other options. Release 0.1 didn't record those.
fn check_repeat(event: &EventInfo, options: &ImportOptions) -> Result<()> {
    let mine: Vec<_> = options.settings().iter().map(Setting::to_string).collect();
    let recorded =
        event.inputs.iter().find(|input| !input.inferred.is_empty() || !input.options.is_empty());
    let Some(theirs) = recorded.map(|input| &input.options).filter(|theirs| **theirs != mine)
    else {
        return Ok(());
    };
    let flags: Vec<_> = theirs.iter().map(|option| format!("--{option}")).collect();
    Err(Error::conflict(format!(
        "event {} used the idempotency key for these files with {}, and a key is used only once",
        event.event,
        if flags.is_empty() { "no flags for reading them".to_owned() } else { flags.join(" ") }
    )))
}

/// Hashes the files. The key's digest is that of a line for each: its own digest in hex, and
/// then any columns of its path as JSON.
fn keyed(key: String, inputs: &[Input]) -> Result<(Idempotency, Arc<[Digest]>)> {
    let meter = Arc::new(Meter::start("survey", inputs.iter().map(|input| input.size).sum()));
    let (mut all, mut digests) = (Hasher::default(), Vec::new());
    for input in inputs {
        let sha256 =
            input.tap(&meter, true).and_then(Tap::finish).map_err(|error| error.within(input))?;
        let columns = (!input.path_columns.is_empty())
            .then(|| serde_json::json!(input.path_columns).to_string());
        all.update(format!("{sha256}{}\n", columns.unwrap_or_default()).as_bytes());
        digests.push(sha256);
    }
    Ok((Idempotency { key, input_sha256: all.take() }, digests.into()))
}
