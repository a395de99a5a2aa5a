//! The `log` command. For people it reads like `git log`, with a lane for each branch.

use std::collections::{HashMap, HashSet};

use clap::builder::styling::{AnsiColor, Style};
use ledgerlake::chrono::SecondsFormat;
use ledgerlake::{AppendableTable, Digest, EventInfo, Operation, SnapshotInfo};

use super::inspect::brief;
use super::keys::names;
use crate::failure::Outcome;
use crate::flags::common::Inspect;
use crate::flags::units::{age, changes_of, count};
use crate::terminal::escape::{Palette, harmless};

const EVENT: Style = AnsiColor::Yellow.on_default();
const NAME: Style = AnsiColor::Green.on_default().bold();
const TURN: Style = AnsiColor::Magenta.on_default().bold();
const LOSS: Style = AnsiColor::Red.on_default();

/// More files than this are only counted.
const LISTED_INPUTS: usize = 10;
/// Likewise for columns, in an event's first line.
const LISTED_COLUMNS: usize = 4;
/// Further branches share the last lane.
const LANES: usize = 8;

/// What `--format table` leaves out, so that it fits on a screen.
const DETAILS: [&str; 19] = [
    "lost_through",
    "source",
    "erased_records",
    "statement",
    "changed_columns",
    "reverted_event",
    "min_retention_seconds",
    "append_only",
    "signer",
    "keys",
    "idempotency_key",
    "hash",
    "author",
    "metadata",
    "added_segments",
    "removed_segments",
    "target_snapshot_id",
    "total_records",
    "inputs",
];

#[derive(clap::Args)]
pub struct Log {
    /// One line for each event
    #[arg(long, conflicts_with = "format")]
    oneline: bool,
    /// Only the newest N events
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<usize>,
    #[command(flatten)]
    inspect: Inspect,
}

pub async fn run(Log { oneline, last, inspect }: Log) -> Outcome {
    let output = inspect.output.open()?;
    let table = inspect.level.reader(&inspect.table)?.open().await?;
    let events = table.log().await?;
    let first = last.map_or(0, |last| events.len().saturating_sub(last));
    if output.format().is_some() {
        let rows = EventInfo::to_batch(&events[first..])?;
        let rows = if output.is_for_people() { brief(&rows, &DETAILS)? } else { rows };
        return output.list(&rows);
    }
    let mut story = LogView::of(&table, output.palette(), oneline).await?;
    output.write_all(events.iter().map(|event| story.tell(event)).skip(first))
}

pub struct LogView {
    palette: Palette,
    oneline: bool,
    snapshots: HashMap<Digest, SnapshotInfo>,
    /// The branches and tags of today, by the event that made their snapshot.
    names: HashMap<u64, Vec<String>>,
    /// The snapshots that some branch of today grew from.
    kept: HashSet<Digest>,
    /// The branch in each lane, as of the last event told.
    lanes: Vec<Option<String>>,
}

impl LogView {
    pub async fn of(table: &AppendableTable, palette: Palette, oneline: bool) -> Outcome<Self> {
        let snapshots: HashMap<_, _> =
            table.snapshots().await?.into_iter().map(|made| (made.snapshot_id, made)).collect();
        let (mut names, mut kept) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for branch in table.branches() {
            let mut next = Some(branch.snapshot_id);
            while let Some(id) = next.filter(|&id| kept.insert(id)) {
                next = snapshots.get(&id).and_then(|snapshot| snapshot.parent_snapshot_id);
            }
            names.entry(branch.event).or_default().push(branch.name);
        }
        for tag in table.tags().await? {
            names.entry(tag.event).or_default().push(format!("tag: {}", tag.name));
        }
        Ok(Self { palette, oneline, snapshots, names, kept, lanes: Vec::new() })
    }

    /// The lines for the next event.
    pub fn tell(&mut self, event: &EventInfo) -> String {
        let lane = self.lane_of(&event.branch);
        let mut lines = vec![format!("{} {}", self.rails(Some(lane)), self.headline(event))];
        if event.operation == Operation::DeleteBranch {
            self.lanes[lane] = None;
            while self.lanes.pop_if(|branch| branch.is_none()).is_some() {}
        }
        if !self.oneline {
            let rails = self.rails(None);
            lines.extend(details(event).iter().map(|line| format!("{rails} {}", harmless(line))));
        }
        lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    fn lane_of(&mut self, branch: &str) -> usize {
        let own = self.lanes.iter().position(|lane| lane.as_deref() == Some(branch));
        let lane = own
            .or_else(|| self.lanes.iter().position(Option::is_none))
            .unwrap_or(self.lanes.len())
            .min(LANES - 1);
        self.lanes.resize(self.lanes.len().max(lane + 1), None);
        self.lanes[lane] = Some(branch.to_owned());
        lane
    }

    fn rails(&self, starred: Option<usize>) -> String {
        let rail = |(lane, branch): (usize, &Option<String>)| match branch {
            _ if starred == Some(lane) => "*",
            Some(_) => "|",
            None => " ",
        };
        self.lanes.iter().enumerate().map(rail).collect::<Vec<_>>().join(" ")
    }

    fn headline(&self, event: &EventInfo) -> String {
        let paint = |style, text: String| self.palette.paint(style, text);
        let made = self.snapshots.get(&event.hash);
        let is_turn = matches!(
            event.operation,
            Operation::Rollback
                | Operation::Revert
                | Operation::Reclaim
                | Operation::Salvage
                | Operation::Erase
                | Operation::RecordLoss
        );
        let mut parts = vec![
            paint(EVENT, format!("event {} {:.12}", event.event, event.hash)),
            paint(if is_turn { TURN } else { Style::new() }, self.deed(event)),
        ];
        parts.extend(
            self.names
                .get(&event.event)
                .map(|names| paint(NAME, format!("({})", names.join(", ")))),
        );
        parts.extend(
            made.filter(|_| !self.kept.contains(&event.hash))
                .map(|_| paint(TURN, "[abandoned]".into())),
        );
        parts.extend(made.filter(|made| !made.readable).map(|_| paint(LOSS, "[reclaimed]".into())));
        let subject = event
            .message
            .as_ref()
            .and_then(|message| message.lines().next())
            .filter(|_| self.oneline);
        parts.extend(subject.map(|subject| format!("- {}", harmless(subject))));
        parts.join(" ")
    }

    fn deed(&self, event: &EventInfo) -> String {
        let (branch, name) = (&event.branch, event.name.as_deref().unwrap_or_default());
        let target = event
            .target_snapshot_id
            .and_then(|id| self.snapshots.get(&id))
            .map_or(0, |made| made.event);
        let on = if branch == "main" { String::new() } else { format!(" on {branch}") };
        let deleted = count(event.deleted_records, "row");
        let columns = match &event.changed_columns[..] {
            // Release 0.1 didn't record what an update set.
            [] => "columns".to_owned(),
            few if few.len() <= LISTED_COLUMNS => few.join(", "),
            many => count(many.len() as u64, "column"),
        };
        match event.operation {
            Operation::Append => format!("append {}{on}", count(event.added_records, "row")),
            Operation::Compact => {
                format!(
                    "compact {} into {}{on}",
                    count(event.removed_segments, "segment"),
                    event.added_segments
                )
            }
            Operation::Delete => format!("delete {deleted}{on}"),
            Operation::Update => {
                format!("update {columns} in {}{on}", count(event.updated_records, "row"))
            }
            Operation::Merge | Operation::Upsert | Operation::Transaction | Operation::Import => {
                format!("{}{on}: {}", event.operation, changes_of(event))
            }
            Operation::Overwrite => format!("overwrite {deleted} with {}{on}", event.added_records),
            Operation::Revert => {
                let back = Some(event.added_records)
                    .filter(|&rows| rows > 0)
                    .map(|rows| format!(" out and {rows} back"));
                format!(
                    "revert event {}, {deleted}{}{on}",
                    event.reverted_event.unwrap_or_default(),
                    back.unwrap_or_default()
                )
            }
            Operation::SetRetention => {
                format!("retain history for {}", age(event.min_retention.unwrap_or_default()))
            }
            Operation::SetProperties => format!("set properties{on}"),
            Operation::Alter => format!("alter {columns}{on}"),
            Operation::Rollback => format!("rollback {branch} to event {target}"),
            Operation::CreateBranch => format!("create branch {branch} at event {target}"),
            Operation::DeleteBranch => format!("delete branch {branch}"),
            Operation::Publish => format!("publish {name}: main moves to event {target}"),
            Operation::CreateTag => format!("create tag {name} at event {target}"),
            Operation::DeleteTag => format!("delete tag {name}"),
            Operation::SetKeys => format!("set keys: {}", names(&event.keys)),
            Operation::Erase if event.erased_records == 0 => format!("take in erasures{on}"),
            Operation::Erase => {
                let cells = if event.changed_columns.is_empty() {
                    String::new()
                } else {
                    format!("{columns} in ")
                };
                format!("erase {cells}{}", count(event.erased_records, "stored row"))
            }
            Operation::RecordLoss => {
                format!(
                    "record a loss: the anchor through event {}",
                    event.lost_through.unwrap_or_default()
                )
            }
            Operation::Reclaim => "reclaim files".to_owned(),
            other => format!("{other}{on}"),
        }
    }
}

fn details(event: &EventInfo) -> Vec<String> {
    let mut facts = vec![("Time", event.time.to_rfc3339_opts(SecondsFormat::Micros, true))];
    facts.extend(event.source.as_ref().map(|source| {
        let what = [Some(&source.format), source.version.as_ref(), source.operation.as_ref()];
        let what = Vec::from_iter(what.into_iter().flatten().map(String::as_str)).join(" ");
        (
            "Source",
            format!(
                "{what}, imported at {}",
                source.imported_at.to_rfc3339_opts(SecondsFormat::Secs, true)
            ),
        )
    }));
    facts.extend(event.author.clone().map(|author| ("Author", author)));
    facts.extend(event.statement.clone().map(|statement| ("SQL", statement)));
    facts.extend(
        (!event.changed_columns.is_empty()).then(|| ("Changed", event.changed_columns.join(", "))),
    );
    facts.extend(event.signer.as_ref().map(|key| ("Signer", key.to_string())));
    facts.extend(event.append_only.then(|| ("Rule", "append-only".to_owned())));
    facts.extend(
        event.min_retention.map(|least| ("Rule", format!("history is kept for {}", age(least)))),
    );
    facts.extend(event.idempotency_key.clone().map(|key| ("Key", key)));
    facts.extend(event.metadata.iter().map(|(key, value)| ("Meta", format!("{key}={value}"))));
    for input in event.inputs.iter().take(LISTED_INPUTS) {
        facts.push(("Input", {
            let digest = input.sha256.map(|digest| format!(", SHA-256 {digest}"));
            format!("{}, {}{}", input.name, count(input.rows, "row"), digest.unwrap_or_default())
        }));
        let given = input.options.iter().map(|option| format!("--{option}"));
        let read: Vec<_> = given.chain(input.inferred.iter().cloned()).collect();
        facts.extend((!read.is_empty()).then(|| ("Read", read.join(" "))));
    }
    if let Some(more) = event.inputs.len().checked_sub(LISTED_INPUTS).filter(|&more| more > 0) {
        facts.push(("Input", format!("and {more} more; --format json lists all")));
    }
    let mut lines: Vec<_> =
        facts.iter().map(|(label, fact)| format!("{:7} {fact}", format!("{label}:"))).collect();
    if let Some(message) = &event.message {
        lines.push(String::new());
        lines.extend(message.lines().map(|line| format!("    {line}")));
    }
    lines.push(String::new());
    lines
}
