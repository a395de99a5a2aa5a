//! The commands for a table that may be damaged: `verify` and `salvage`.

use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, BooleanArray, RecordBatch, StructArray};
use ledgerlake::datafusion::common::utils::SingleRowListArrayBuilder;
use ledgerlake::{Damage, ErasureCheck, Salvaged, Verified};

use crate::failure::Outcome;
use crate::flags::common::{Inspect, Write};
use crate::flags::units::{count, size};
use crate::output::columns::{number, numbers, stretches, text_lists, texts};
use crate::output::commits::{after_commit, spans};
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Verify {
    /// Also decode every segment, to check its counts and bounds, and that each compaction and edit kept its rows
    #[arg(long)]
    deep: bool,
    #[command(flatten)]
    inspect: Inspect,
}

#[derive(clap::Args)]
pub struct Salvage {
    #[command(flatten)]
    write: Write,
    /// The empty folder or URL for the copy
    copy: String,
}

pub async fn verify(Verify { deep, inspect }: Verify) -> Outcome {
    let (output, table) = (inspect.output.open()?, inspect.level.reader(&inspect.table)?);
    let is_trusted = !inspect.level.trust.known.trusted.is_empty();
    match if deep { table.verify_deep().await } else { table.verify().await } {
        Ok(sound) => {
            output.say_or_list(&verified_in_words(&sound, is_trusted), &verified_as_row(&sound)?)
        }
        Err(error) => {
            if !error.damage().is_empty() && !output.is_for_people() {
                // The exit code must tell of the damage even if no one reads the list.
                let _ = output.list(&damage_list(error.damage())?);
            }
            Err(error.into())
        }
    }
}

fn verified_in_words(sound: &Verified, is_trusted: bool) -> String {
    let (events, segments) = (count(sound.events, "event"), count(sound.segments, "segment"));
    let mut lines =
        vec![format!("ok: {events} and {segments} ({}) are self-consistent", size(sound.bytes))];
    if let Some(deep) = &sound.deep {
        let (rows, compactions) = (count(deep.rows, "row"), count(deep.compactions, "compaction"));
        lines.push(format!(
            "decoded: counts and bounds hold for {rows}, and {compactions} kept all rows"
        ));
        lines.extend((deep.rewrites + deep.rewrites_unchecked > 0).then(|| {
            let (checked, unchecked) =
                (count(deep.rewrites, "edited segment"), deep.rewrites_unchecked);
            format!(
                "{checked} kept all other rows; {unchecked} not checked, since files were reclaimed or have erased cells"
            )
        }));
        lines.extend((deep.compactions_unchecked > 0).then(|| {
            let unchecked = count(deep.compactions_unchecked, "compaction");
            format!("not checked, since files were reclaimed or have erased cells: {unchecked}")
        }));
    }
    lines.extend(sound.erasures.iter().flat_map(erasure_in_words));
    lines.extend(
        sound
            .mirrored_through
            .map(|event| format!("the mirror lists the right files, through event {event}")),
    );
    lines.extend((sound.signed_events > 0).then(|| {
        let whose = if is_trusted {
            "go back to a trusted key"
        } else {
            "the ledger itself lists; --trust-key checks whose they are"
        };
        format!("signed from event {} on, by keys that {whose}", sound.events - sound.signed_events)
    }));
    if !sound.unnamed_files.is_empty() {
        let files = count(sound.unnamed_files.len() as u64, "file");
        lines.push(format!(
            "no event names {files}, as after a write that didn't finish, or the loss of the newest events:"
        ));
        lines.extend(sound.unnamed_files.iter().map(|path| format!("  {path}")));
    }
    lines.push(match sound.anchored_through {
        Some(event) => format!("anchored through event {event}"),
        None => {
            "not anchored: without an earlier anchor, a ledger that was cut off or rewritten passes"
                .to_owned()
        }
    });
    lines.push(format!(
        "the newest event is {}, with the hash {}",
        sound.events - 1,
        sound.head_hash
    ));
    lines.join("\n")
}

fn erasure_in_words(erasure: &ErasureCheck) -> Vec<String> {
    let what = if erasure.whole_rows {
        String::new()
    } else {
        format!("{} in ", erasure.erased_columns.join(", "))
    };
    let (rows, segments) = (count(erasure.rows, "stored row"), count(erasure.segments, "segment"));
    let mut lines = vec![format!("event {} erased {what}{rows} of {segments}", erasure.event)];
    let lists = [
        ("proven, in every cell that is left", &erasure.proven_columns),
        ("only vouched for by the writer", &erasure.vouched_columns),
        ("not deleted yet, so run the erasure again", &erasure.undeleted_files),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    lines.extend(lists.map(|(label, names)| format!("  {label}: {}", names.join(", "))));
    let reclaimed = Some(erasure.segments_reclaimed).filter(|&segments| segments > 0);
    lines.extend(
        reclaimed.map(|segments| format!("  reclaimed since: {}", count(segments, "segment"))),
    );
    lines
}

/// One list of records.
fn erasures_as_list(erasures: &[ErasureCheck]) -> Outcome<ArrayRef> {
    let lists =
        |of: fn(&ErasureCheck) -> &Vec<String>| text_lists(erasures.iter().map(|it| Some(of(it))));
    let whole_rows = BooleanArray::from_iter(erasures.iter().map(|it| Some(it.whole_rows)));
    let records = StructArray::from(RecordBatch::try_from_iter_with_nullable(
        [
            ("event", numbers(erasures, |it| Some(it.event))),
            ("rows", numbers(erasures, |it| Some(it.rows))),
            ("segments", numbers(erasures, |it| Some(it.segments))),
            ("segments_reclaimed", numbers(erasures, |it| Some(it.segments_reclaimed))),
            ("whole_rows", Arc::new(whole_rows)),
            ("erased_columns", lists(|it| &it.erased_columns)),
            ("proven_columns", lists(|it| &it.proven_columns)),
            ("vouched_columns", lists(|it| &it.vouched_columns)),
            ("undeleted_files", lists(|it| &it.undeleted_files)),
        ]
        .map(|(name, values)| (name, values, true)),
    )?);
    Ok(Arc::new(SingleRowListArrayBuilder::new(Arc::new(records)).build_list_array()))
}

fn verified_as_row(sound: &Verified) -> Outcome<RecordBatch> {
    let deep = sound.deep.as_ref();
    Ok(RecordBatch::try_from_iter([
        ("events", number(sound.events)),
        ("packs", number(sound.packs)),
        ("segments", number(sound.segments)),
        ("bytes", number(sound.bytes)),
        ("head_hash", texts(&[sound.head_hash], |&hash| Some(hash))),
        ("anchored_through", number(sound.anchored_through)),
        ("signed_events", number(sound.signed_events)),
        ("rows", number(deep.map(|deep| deep.rows))),
        ("compactions", number(deep.map(|deep| deep.compactions))),
        ("compactions_unchecked", number(deep.map(|deep| deep.compactions_unchecked))),
        ("rewrites", number(deep.map(|deep| deep.rewrites))),
        ("rewrites_unchecked", number(deep.map(|deep| deep.rewrites_unchecked))),
        ("unnamed_files", text_lists([Some(&sound.unnamed_files)])),
        ("erasures", erasures_as_list(&sound.erasures)?),
        ("mirrored_through", number(sound.mirrored_through)),
    ])?)
}

fn damage_list(damage: &[Damage]) -> Outcome<RecordBatch> {
    let spoiled = || damage.iter().map(Damage::spoils);
    Ok(RecordBatch::try_from_iter([
        ("subject", texts(damage, |piece| Some(piece.subject.clone()))),
        ("kind", texts(damage, |piece| Some(piece.subject.kind()))),
        ("event", numbers(damage, |piece| piece.subject.event())),
        ("path", texts(damage, |piece| piece.subject.path().map(str::to_owned))),
        ("problem", texts(damage, |piece| Some(piece.problem.clone()))),
        ("expected", texts(damage, |piece| piece.expected)),
        ("found", texts(damage, |piece| piece.found)),
        ("spoiled_events", stretches(spoiled().map(|points| Some(&points?.events)))),
        ("spoiled_snapshot_id", texts(damage, |piece| piece.spoils()?.snapshot_id)),
        ("spoiled_tags", text_lists(spoiled().map(|points| Some(&points?.tags)))),
        ("spoiled_branches", text_lists(spoiled().map(|points| Some(&points?.branches)))),
    ])?)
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
