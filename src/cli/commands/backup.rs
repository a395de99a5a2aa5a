//! The commands for backups: `copy` and `record-loss`.

use std::path::PathBuf;

use ledgerlake::arrow::array::RecordBatch;

use crate::failure::Outcome;
use crate::flags::common::{Inspect, Write};
use crate::flags::storage::UnquotedPair;
use crate::flags::trust::read;
use crate::flags::units::{count, size};
use crate::output::columns::number;
use crate::output::commits::{after_commit, report};

#[derive(clap::Args)]
#[command(mut_arg("verify", |arg| arg.help("full also checks what the copy has already; on-read only what is copied")))]
pub struct Copy {
    #[command(flatten)]
    inspect: Inspect,
    /// An empty folder or URL, or an earlier copy
    #[arg(value_name = "DEST")]
    to: String,
    /// A storage option for the destination alone; without any, it gets the table's
    #[arg(long, value_name = "KEY=VALUE", value_parser = UnquotedPair)]
    to_storage_option: Vec<(String, String)>,
}

#[derive(clap::Args)]
#[command(mut_arg("message", |arg| arg.required(true).help("Why the events were lost")))]
pub struct RecordLoss {
    #[command(flatten)]
    write: Write,
    /// The newest anchor, or the pin, that the table no longer extends
    #[arg(value_name = "ANCHOR")]
    lost: PathBuf,
}

pub async fn copy(Copy { inspect, to, to_storage_option }: Copy) -> Outcome {
    let (output, level) = (inspect.output.open()?, &inspect.level);
    let place = level.storage.other(&inspect.table, &to, to_storage_option);
    let done = level.reader(&inspect.table)?.open().await?.copy(place).await?;
    let (events, files) = (count(done.events, "event"), count(done.files, "file"));
    let mut words = match done.events + done.files {
        0 => format!("{to} is up to date, through event {}", done.head),
        _ => format!(
            "copied {events} and {files} ({}) to {to}, through event {}",
            size(done.bytes),
            done.head
        ),
    };
    if done.files_deleted > 0 {
        let files = count(done.files_deleted, "file");
        words += &format!("\ndeleted {files} there that the table has expired or erased in");
    }
    let row = RecordBatch::try_from_iter([
        ("head", number(done.head)),
        ("events", number(done.events)),
        ("files", number(done.files)),
        ("bytes", number(done.bytes)),
        ("files_deleted", number(done.files_deleted)),
    ])?;
    after_commit(output.say_or_list(&words, &row), &words)
}

pub async fn record_loss(RecordLoss { write, lost }: RecordLoss) -> Outcome {
    let (output, anchor) = (write.output.open()?, read(&lost)?);
    let event = write.builder()?.open().await?.record_loss(&anchor).await?;
    let words = format!(
        "event {}: put on record the loss of events that the anchor through event {} covered",
        event.event,
        anchor.last_event()
    );
    report(output, &[event], &words)
}
