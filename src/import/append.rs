//! One append of files, from their paths to its event.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;
use ledgerlake_core::digest::{Digest, Fingerprint, Hasher};
use ledgerlake_core::event::{Body, Idempotency, InputInfo};
use ledgerlake_core::history::taken_back;
use tokio::task::spawn_blocking;

use super::decode::PlannedFiles;
use super::files;
use super::input::{Input, Tap};
use super::load::{Load, StopReason};
use super::notices::Notices;
use super::options::ImportOptions;
use super::plan::{Plan, Reach};
use super::read_options::ReadOptions;
use super::recorded_settings::{RecordedSettings, Setting};
use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::log::EventInfo;
use crate::ops::Replaced;
use crate::ops::append::{append, dry_run};
use crate::runtime::Meter;
use crate::transaction::{has_key, repeat};
use ledgerlake_core::event::RowCounts;

/// A file is compared with the loads among so many events before it.
const EVENTS_COMPARED: u64 = 1_000;

pub struct Import<'a> {
    table: &'a TableContext,
    inputs: Arc<[Input]>,
    rules: Arc<ReadOptions>,
    replaced: Option<Replaced>,
    began: Instant,
    idempotency: Option<Keyed>,
}

/// An idempotency key with what stands for the files, and the digest of each.
type Keyed = ((String, Fingerprint), Arc<[Digest]>);

pub enum Started<'a> {
    Repeat(Box<EventInfo>),
    New(Import<'a>),
}

impl<'a> Import<'a> {
    pub fn start(
        table: &'a TableContext,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: ImportOptions,
        replaced: Option<Replaced>,
    ) -> BoxFuture<'a, Result<Started<'a>>> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let open = move || -> Result<_> {
            let inputs = files::inputs(&paths, &options)?;
            let idempotency = options.key.clone().map(|key| keyed(key, &inputs)).transpose()?;
            Ok((inputs, options, idempotency))
        };
        Box::pin(async move {
            let began = Instant::now();
            let (inputs, options, mut idempotency) = spawn_blocking(open).await??;
            if let Some((((_, input), _), replaced)) = idempotency.as_mut().zip(replaced.as_ref()) {
                *input = replaced.qualifier()?(*input);
            }
            // The files of a repeat need no longer fit the table.
            if let Some(((key, input), _)) = &idempotency
                && has_key(table, key).await?
                && let Some(original) =
                    repeat(table, &Idempotency::new(key.clone(), *input)).await?
            {
                return check_repeat(&original, &options)
                    .map(|()| Started::Repeat(original.into()));
            }
            let recorded = RecordedSettings::of(
                table.latest().ok().as_ref(),
                inputs.iter().filter_map(|it| it.format),
            );
            let rules = ReadOptions::new(options, recorded, replaced.is_some())?.into();
            Ok(Started::New(Self {
                table,
                inputs: inputs.into(),
                rules,
                replaced,
                idempotency,
                began,
            }))
        })
    }

    async fn plan(&self, reach: Reach) -> Result<Plan> {
        let head = self.table.head().ok().map(|_| self.table.latest());
        let known = head.transpose()?.map(|head| head.schema);
        let (inputs, rules) = (self.inputs.clone(), self.rules.clone());
        spawn_blocking(move || Plan::make(&inputs, known, &rules, reach)).await?
    }

    /// Gives the load that succeeded. If it `commits`, also any event, and otherwise what it
    /// would do.
    pub async fn run(&self, commits: bool) -> Result<(Arc<Load>, Option<EventInfo>, RowCounts)> {
        // What the first rows leave open, later ones may settle.
        let mut plan = match self.plan(Reach::Start).await {
            Err(_) => self.plan(Reach::Whole).await?,
            Ok(plan) => plan,
        };
        loop {
            let (idempotency, digests) = self.idempotency.clone().unzip();
            let load = Load::new(
                PlannedFiles::new(self.inputs.clone(), self.rules.clone(), plan).into(),
                digests,
            );
            let mut rows = load
                .rows()
                .add_columns(self.rules.options.add_columns)
                .strict(self.rules.options.strict)
                .allow_empty(self.rules.options.allow_empty)
                .replacing(self.replaced.clone())
                .of_files(load.read.clone(), idempotency);
            rows.began = self.began;
            let outcome = match commits {
                true => append(self.table, rows).await.map(|event| (event, RowCounts::default())),
                false => dry_run(self.table, rows).await.map(|counts| (None, counts)),
            };
            match outcome {
                Ok((event, counts)) => {
                    event.iter().try_for_each(|event| check_repeat(event, &self.rules.options))?;
                    for setting in &self.rules.inherited {
                        tracing::info!("--{setting} holds, as it did for earlier loads");
                    }
                    load.notices().tell(|note| tracing::info!("{note}"));
                    let read = load.read.lock().clone();
                    self.warn_of_doubles(&read, event.as_ref()).await;
                    return Ok((load, event, counts));
                }
                Err(error)
                    if load.stop_reason().is_some() && load.files.plan.reach == Reach::Start =>
                {
                    plan = self.plan(Reach::Whole).await?;
                    if plan.reads_like(&load.files.plan)
                        && load.stop_reason() == Some(StopReason::Failed)
                    {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// For those of the files whose rows a recent event, other than `own`, has put in this branch, that event.
    async fn earlier_appends(
        &self,
        read: &[InputInfo],
        own: Option<u64>,
    ) -> Result<HashMap<Digest, u64>> {
        let (log, head) = (self.table.log(), self.table.latest()?);
        let line =
            log.ancestry(&head.node, head.ledger_head.saturating_sub(EVENTS_COMPARED)).await?;
        let sizes: HashSet<_> = read.iter().map(|input| input.rows).collect();
        let is_alike = |body: &Body| {
            Some(body.event) != own
                && body.info.inputs.iter().any(|input| sizes.contains(&input.rows))
        };
        let alike = Vec::from_iter((0..line.len()).filter(|&at| is_alike(&line[at].body)));
        let events = Vec::from_iter(alike.iter().map(|&at| line[at].body.event));
        let wanted: HashSet<_> = read.iter().filter_map(|input| input.sha256).collect();
        let mut found = HashMap::new();
        for (at, record) in alike.into_iter().zip(log.records_of(&events).await?).rev() {
            let digests = record.inputs.into_iter().filter_map(|input| input.sha256);
            let same: Vec<_> = digests.filter(|digest| wanted.contains(digest)).collect();
            let (append, later) = (&line[at].body, line[at + 1..].iter().map(|event| &event.body));
            if !same.is_empty() && taken_back(append, later).is_none() {
                found.extend(same.into_iter().map(|digest| (digest, append.event)));
            }
        }
        Ok(found)
    }

    async fn warn_of_doubles(&self, read: &[InputInfo], own: Option<&EventInfo>) {
        let mut earlier =
            self.earlier_appends(read, own.map(|own| own.event)).await.unwrap_or_default();
        earlier.retain(|_, _| self.replaced.is_none());
        let (mut warnings, mut firsts) = (Notices::default(), HashMap::new());
        for (input, read) in self.inputs.iter().zip(read).filter(|(_, read)| read.rows > 0) {
            let first = *firsts.entry((read.sha256, &input.path_columns)).or_insert(input);
            let warning = match read.sha256.and_then(|digest| earlier.get(&digest)) {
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
fn keyed(key: String, inputs: &[Input]) -> Result<Keyed> {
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
    let bytes = inputs.iter().map(|input| input.size).sum();
    Ok(((key, Fingerprint { sha256: all.take(), bytes }), digests.into()))
}
