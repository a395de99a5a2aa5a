//! The commands that go back, move names, and keep or give up history.

use std::time::Duration;

use clap::Subcommand;
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::{AppendableTable, EventInfo, ExpireOptions, Expired, NameInfo, Point};

use super::inspect::list;
use crate::failure::{Failure, Outcome};
use crate::flags::common::{Inspect, PointArgs, Write, examples};
use crate::flags::units::{age, count, parse_age, size};
use crate::output::columns::{flag, number, stretches, text_lists};
use crate::output::commits::{after_commit, in_words, report, report_counts};

#[derive(clap::Args)]
pub struct Rollback {
    /// The branch to move
    #[arg(long, value_name = "BRANCH", default_value = "main")]
    on: String,
    /// Say what would become of the rows, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    write: Write,
    #[command(flatten)]
    point: PointArgs,
}

#[derive(clap::Args)]
pub struct Revert {
    /// The append, upsert, replace, merge, update, delete or transaction
    #[arg(long, value_name = "N")]
    event: u64,
    /// The branch to undo it on
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
    /// Say what would become of the rows, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    write: Write,
}

#[derive(clap::Args)]
pub struct Retain {
    /// How long a state stays readable after it has stopped being current, such as 90d
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    at_least: Duration,
    #[command(flatten)]
    write: Write,
}

#[derive(clap::Args)]
pub struct Named {
    #[command(flatten)]
    write: Write,
    /// The name
    name: String,
}

#[derive(clap::Args)]
pub struct NamedPoint {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    point: PointArgs,
}

#[derive(Subcommand)]
pub enum Tag {
    /// Give a point a fixed name, which keeps its files from being reclaimed
    #[command(after_help = examples(&["tag create trades q1-close --event 3"]))]
    Create(NamedPoint),
    /// Take a tag away; its name can't be given to another snapshot
    #[command(after_help = examples(&["tag delete trades q1-close"]))]
    Delete(Named),
    /// List the tags
    #[command(after_help = examples(&["tag list trades"]))]
    List(Inspect),
}

#[derive(Subcommand)]
pub enum Branch {
    /// Start a branch at a point
    #[command(after_help = examples(&["branch create trades staging"]))]
    Create(NamedPoint),
    /// End a branch
    #[command(after_help = examples(&["branch delete trades staging"]))]
    Delete(Named),
    /// List the branches
    #[command(after_help = examples(&["branch list trades"]))]
    List(Inspect),
    /// Move main forward to a branch, if main hasn't moved since the fork
    #[command(after_help = examples(&["branch publish trades staging"]))]
    Publish(Named),
}

#[derive(clap::Args)]
pub struct Expire {
    #[command(flatten)]
    write: Write,
    /// Give up the states that stopped being current this long ago, such as 30d or 0s
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    older_than: Duration,
    /// How old a file that no event names must be before it goes; a write still using one then fails
    #[arg(long, value_name = "AGE", value_parser = parse_age, default_value = "1d")]
    stray_grace: Duration,
    /// Also delete whole segments that no event names, though they may be the last copy of their rows
    #[arg(long)]
    remove_orphans: bool,
    /// Say what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// Makes one event, and says `did` about it, with the snapshot that it points at.
async fn commit(
    write: &Write,
    did: String,
    make: impl AsyncFnOnce(AppendableTable) -> ledgerlake::Result<EventInfo>,
) -> Outcome {
    let output = write.output.open()?;
    let event = make(write.builder()?.open().await?).await?;
    let target =
        event.target_snapshot_id.map(|id| format!(" snapshot {id:.12}")).unwrap_or_default();
    let words = format!("event {}: {did}{target}", event.event);
    report(output, &[event], &words)
}

pub async fn rollback(args: Rollback) -> Outcome {
    let point = args.point.point();
    if point == Point::Latest {
        return Err(Failure::Usage(
            "say where to roll back to, with --event, --at, --snapshot, --tag or --branch"
                .to_owned(),
        ));
    }
    if args.dry_run {
        let (output, table) = (args.write.output.open()?, args.write.builder()?.open().await?);
        return report_counts(output, table.on_branch(&args.on).preview_rollback(point).await?);
    }
    commit(&args.write, format!("rolled {} back to", args.on), async move |table| {
        table.on_branch(&args.on).rollback(point).await
    })
    .await
}

pub async fn revert(Revert { event: undone, branch, dry_run, write }: Revert) -> Outcome {
    let output = write.output.open()?;
    let table = write.builder()?.open().await?.on_branch(&branch);
    if dry_run {
        return report_counts(output, table.preview_revert(undone).await?);
    }
    let event = table.revert(undone).await?;
    let mut words = format!(
        "event {}: reverted event {undone}, which took out {}",
        event.event,
        count(event.deleted_records, "row")
    );
    if event.added_records > 0 {
        words += &format!(" and brought back {}", event.added_records);
    }
    report(output, &[event], &words)
}

pub async fn retain(Retain { at_least, write }: Retain) -> Outcome {
    let (output, table) = (write.output.open()?, write.builder()?.open().await?);
    let words = format!("history is kept for at least {}", age(at_least));
    if table.min_retention() == at_least {
        return report(output, &[], &format!("{words} already"));
    }
    let event = table.retain_at_least(at_least).await?;
    let words = format!("event {}: {words}", event.event);
    report(output, &[event], &words)
}

pub async fn tag(command: Tag) -> Outcome {
    match command {
        Tag::Create(NamedPoint { named: Named { write, name }, point }) => {
            commit(&write, format!("gave the tag {name} to"), async move |table| {
                table.create_tag(&name, point.point()).await
            })
            .await
        }
        Tag::Delete(Named { write, name }) => {
            commit(&write, format!("deleted the tag {name}"), async move |table| {
                table.delete_tag(&name).await
            })
            .await
        }
        Tag::List(args) => list(args, async |table| NameInfo::to_batch(&table.tags().await?)).await,
    }
}

pub async fn branch(command: Branch) -> Outcome {
    match command {
        Branch::Create(NamedPoint { named: Named { write, name }, point }) => {
            commit(&write, format!("started the branch {name} at"), async move |table| {
                table.create_branch(&name, point.point()).await
            })
            .await
        }
        Branch::Delete(Named { write, name }) => {
            commit(&write, format!("deleted the branch {name}"), async move |table| {
                table.delete_branch(&name).await
            })
            .await
        }
        Branch::Publish(Named { write, name }) => {
            commit(&write, format!("published {name}; main is at"), async move |table| {
                table.publish(&name).await
            })
            .await
        }
        Branch::List(args) => list(args, async |table| NameInfo::to_batch(&table.branches())).await,
    }
}

pub async fn expire(args: Expire) -> Outcome {
    let output = args.write.output.open()?;
    let options = ExpireOptions::older_than(args.older_than)
        .stray_grace(args.stray_grace)
        .remove_orphans(args.remove_orphans)
        .dry_run(args.dry_run);
    let done = args.write.builder()?.open().await?.expire(options).await?;
    let mut lines = Vec::new();
    if done.reclaimed.files > 0 {
        lines.push(in_words(&done.reclaimed));
    }
    if done.leftover_files > 0 {
        let verb = if args.dry_run { "would remove" } else { "removed" };
        lines.push(format!(
            "{verb} {} ({})",
            count(done.leftover_files, "leftover file"),
            size(done.leftover_bytes)
        ));
    }
    let words = if lines.is_empty() { "nothing to expire".to_owned() } else { lines.join("\n") };
    let reported = output.say_or_list(&words, &summary(&done, args.dry_run)?);
    if done.reclaimed.event.is_some() { after_commit(reported, &words) } else { reported }
}

fn summary(done: &Expired, dry_run: bool) -> Outcome<RecordBatch> {
    Ok(RecordBatch::try_from_iter([
        ("event", number(done.reclaimed.event.as_ref().map(|event| event.event))),
        ("dry_run", flag(dry_run)),
        ("files", number(done.reclaimed.files)),
        ("bytes", number(done.reclaimed.bytes)),
        ("lost_events", stretches([Some(&done.reclaimed.lost_events)])),
        ("lost_snapshots", text_lists([Some(&done.reclaimed.lost_snapshots)])),
        ("leftover_files", number(done.leftover_files)),
        ("leftover_bytes", number(done.leftover_bytes)),
        ("orphans", text_lists([Some(&done.orphans)])),
    ])?)
}
