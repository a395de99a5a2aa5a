//! The `salvage` command.

use ledgerlake::Salvaged;
use ledgerlake::arrow::array::RecordBatch;

use crate::failure::Outcome;
use crate::flags::common::Write;
use crate::flags::units::count;
use crate::output::columns::{number, stretches};
use crate::output::commits::{after_commit, spans};
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Salvage {
    #[command(flatten)]
    write: Write,
    /// The empty folder or URL for the copy
    copy: String,
}

pub async fn salvage(Salvage { write, copy }: Salvage) -> Outcome {
    let output = write.output.open()?;
    let saved = write.builder()?.salvage(write.storage.location(&copy)).await?;
    saved.damage.iter().for_each(|piece| note(&format!("left out: {piece}")));
    let words = salvaged_in_words(&saved, &copy);
    if !output.is_for_people() {
        words.lines().filter(|line| line.starts_with("lost:")).for_each(note);
    }
    after_commit(output.say_or_list(&words, &salvaged_as_row(&saved)?), &words)
}

fn salvaged_in_words(saved: &Salvaged, copy: &str) -> String {
    let (kept, segments) = (saved.events_kept, count(saved.segments_copied, "segment"));
    let mut lines = vec![format!("copied {} and {segments} to {copy}", count(kept, "event"))];
    if !saved.mended_events.is_empty() {
        lines.push(format!(
            "mended {} from packs",
            count(saved.mended_events.len() as u64, "event")
        ));
    }
    if saved.events_left_out > 0 {
        let events = count(saved.events_left_out, "event");
        lines.push(format!("lost: {events} from event {kept} on, with their rows; the copy's history differs from there"));
    }
    if !saved.stranded.is_empty() {
        let rows = count(saved.stranded.iter().map(|file| file.rows).sum(), "row");
        let files = count(saved.stranded.len() as u64, "sound file");
        lines.push(format!("set aside in {copy}/stranded, to look at and append: {files} of those events, with {rows}"));
    }
    if !saved.lost_events.is_empty() {
        let (events, rows) = (spans(&saved.lost_events), count(saved.rows_lost, "row"));
        lines.push(format!("lost: reads as of event {events}, and {rows} of main"));
    }
    lines.extend(saved.new_events.iter().map(|event| {
        let about = event.name.as_ref().unwrap_or(&event.branch);
        format!("event {} of the copy: {} ({about})", event.event, event.operation)
    }));
    lines.extend(saved.new_events.is_empty().then(|| "nothing was lost".to_owned()));
    lines.join("\n")
}

fn salvaged_as_row(saved: &Salvaged) -> Outcome<RecordBatch> {
    Ok(RecordBatch::try_from_iter([
        ("events_kept", number(saved.events_kept)),
        ("events_mended", number(saved.mended_events.len() as u64)),
        ("events_left_out", number(saved.events_left_out)),
        ("files_stranded", number(saved.stranded.len() as u64)),
        ("segments_copied", number(saved.segments_copied)),
        ("segments_lost", number(saved.damage.len() as u64)),
        ("rows_lost", number(saved.rows_lost)),
        ("lost_events", stretches([Some(&saved.lost_events)])),
    ])?)
}
