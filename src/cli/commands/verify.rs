//! The `verify` command.

use std::path::Path;
use std::sync::Arc;

use ledgerlake::arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, StructArray, TimestampMicrosecondArray,
};
use ledgerlake::chrono::{DateTime, Utc};
use ledgerlake::datafusion::common::utils::SingleRowListArrayBuilder;
use ledgerlake::{Damage, ErasureCheck, Error, ExportCheck, Verified};

use crate::failure::Outcome;
use crate::flags::common::Inspect;
use crate::flags::trust::timestamp_of;
use crate::flags::units::{count, size};
use crate::output::Output;
use crate::output::columns::{number, numbers, stretches, text_lists, texts};
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Verify {
    /// Also decode every segment, to check its counts and bounds, and that each compaction and edit kept its rows
    #[arg(long)]
    deep: bool,
    /// The folder is an export; needed only for a signed one, with --anchor or --trust-key
    #[arg(long)]
    export: bool,
    #[command(flatten)]
    inspect: Inspect,
}

pub async fn verify(Verify { deep, export, inspect }: Verify) -> Outcome {
    let (output, table) =
        (inspect.output.open()?, inspect.level.reader(&inspect.table)?.expect_export(export));
    let is_trusted = !inspect.level.trust.known.trusted.is_empty();
    match if deep { table.verify_deep().await } else { table.verify().await } {
        Ok(sound) => {
            let known = &inspect.level.trust.known;
            let mut anchors = known.anchors.iter().map(|path| timestamp_of(path));
            let is_stamped = anchors.any(|path| path.is_file())
                || sound.export.as_ref().is_some_and(|it| it.anchor.timestamp().is_some());
            if is_stamped && known.authorities.is_empty() {
                note("note: the anchor has a timestamp, which --trust-tsa would check");
            }
            output.say_or_list(&verified_in_words(&sound, is_trusted), &verified_as_row(&sound)?)
        }
        Err(error) => {
            let lacks_files = error.damage().iter().any(|it| it.subject.kind() == "segment");
            if lacks_files && !export && Path::new(&inspect.table).join("point.json").exists() {
                note(
                    "note: an export lacks the files of other versions; if you expect one here, give --export",
                );
            }
            report_damage(error, output)
        }
    }
}

pub fn report_damage(error: Error, output: Output) -> Outcome {
    if !error.damage().is_empty() && !output.is_for_people() {
        // The exit code must tell of the damage even if no one reads the list.
        let _ = output.list(&damage_list(error.damage())?);
    }
    Err(error.into())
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
    lines.extend(evidence_in_words(sound, is_trusted));
    lines.push(format!(
        "the newest event is {}, with the hash {}",
        sound.events - 1,
        sound.head_hash
    ));
    lines.join("\n")
}

pub fn evidence_in_words(sound: &Verified, is_trusted: bool) -> Vec<String> {
    let mut lines = Vec::from_iter(sound.export.iter().flat_map(export_in_words));
    lines.extend(sound.erasures.iter().flat_map(erasure_in_words));
    lines.extend(sound.losses.iter().map(ToString::to_string));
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
    lines.extend(sound.anchored_through.map(|event| format!("anchored through event {event}")));
    lines.extend(sound.attestations.iter().map(ToString::to_string));
    if sound.anchored_through.is_none() && sound.attestations.is_empty() {
        let caveat = "without an earlier anchor, a ledger that was cut off or rewritten passes";
        lines.push(format!("not anchored: {caveat}"));
    }
    lines
}

fn export_in_words(export: &ExportCheck) -> Vec<String> {
    let (event, rows) = (export.event, count(export.rows, "row"));
    let mut lines = vec![format!(
        "an export of event {event}'s snapshot, without the files of other versions; rows.parquet has its {rows}"
    )];
    let lists = [
        ("left out", &export.columns_left_out),
        ("only vouched for by the exporter", &export.vouched_columns),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    lines.extend(lists.map(|(label, names)| format!("  {label}: {}", names.join(", "))));
    lines.extend((export.rows_erased_later > 0).then(|| {
        format!(
            "  not proven: an erasure in {} that the exported ledger doesn't have",
            count(export.rows_erased_later, "row")
        )
    }));
    lines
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

fn erasures_as_list(erasures: &[ErasureCheck]) -> Outcome<ArrayRef> {
    let lists =
        |of: fn(&ErasureCheck) -> &Vec<String>| text_lists(erasures.iter().map(|it| Some(of(it))));
    let whole_rows = BooleanArray::from_iter(erasures.iter().map(|it| Some(it.whole_rows)));
    records([
        ("event", numbers(erasures, |it| Some(it.event))),
        ("rows", numbers(erasures, |it| Some(it.rows))),
        ("segments", numbers(erasures, |it| Some(it.segments))),
        ("segments_reclaimed", numbers(erasures, |it| Some(it.segments_reclaimed))),
        ("whole_rows", Arc::new(whole_rows)),
        ("erased_columns", lists(|it| &it.erased_columns)),
        ("proven_columns", lists(|it| &it.proven_columns)),
        ("vouched_columns", lists(|it| &it.vouched_columns)),
        ("undeleted_files", lists(|it| &it.undeleted_files)),
    ])
}

/// One list of them.
fn records<const N: usize>(columns: [(&str, ArrayRef); N]) -> Outcome<ArrayRef> {
    let columns = columns.map(|(name, values)| (name, values, true));
    let records = StructArray::from(RecordBatch::try_from_iter_with_nullable(columns)?);
    Ok(Arc::new(SingleRowListArrayBuilder::new(Arc::new(records)).build_list_array()))
}

fn times<T>(items: &[T], of: impl Fn(&T) -> DateTime<Utc>) -> ArrayRef {
    let micros = items.iter().map(|item| of(item).timestamp_micros());
    Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone("UTC"))
}

fn verified_as_row(sound: &Verified) -> Outcome<RecordBatch> {
    let (deep, export) = (sound.deep.as_ref(), sound.export.as_ref());
    let attestations = records([
        ("last_event", numbers(&sound.attestations, |it| Some(it.last_event))),
        ("existed_by", times(&sound.attestations, |it| it.existed_by)),
        ("authority", texts(&sound.attestations, |it| it.authority.clone())),
        ("witnesses", text_lists(sound.attestations.iter().map(|it| Some(&it.witnesses)))),
    ])?;
    let losses = records([
        ("event", numbers(&sound.losses, |it| Some(it.event))),
        ("time", times(&sound.losses, |it| it.time)),
        ("lost_through", numbers(&sound.losses, |it| Some(it.lost_through))),
        ("author", texts(&sound.losses, |it| it.author.clone())),
        ("message", texts(&sound.losses, |it| it.message.clone())),
    ])?;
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
        ("attestations", attestations),
        ("losses", losses),
        ("export_snapshot_id", texts(&[export], |it| it.map(|it| it.snapshot_id))),
        ("export_rows", number(export.map(|it| it.rows))),
        ("export_columns_left_out", text_lists([export.map(|it| &it.columns_left_out)])),
        ("export_vouched_columns", text_lists([export.map(|it| &it.vouched_columns)])),
        ("export_rows_erased_later", number(export.map(|it| it.rows_erased_later))),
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
