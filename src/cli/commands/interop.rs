//! The commands for other table formats: `mirror` and `import`.

use ledgerlake::SourceOptions;
use ledgerlake::arrow::array::RecordBatch;

use crate::failure::Outcome;
use crate::flags::common::{Settings, Write};
use crate::flags::storage::UnquotedPair;
use crate::flags::units::count;
use crate::output::columns::{number, text_lists};
use crate::output::commits::after_commit;

#[derive(clap::Args)]
pub struct Import {
    /// The Delta or Iceberg table's folder or URL, or Iceberg's metadata file; it is only read
    #[arg(long, value_name = "SOURCE")]
    from: String,
    /// A storage option for the source alone; without any, it gets the table's
    #[arg(long, value_name = "KEY=VALUE", value_parser = UnquotedPair)]
    from_storage_option: Vec<(String, String)>,
    /// The zone that Spark wrote a Delta table's timestamp partitions in [default: as last time, or UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    #[command(flatten)]
    write: Write,
    #[command(flatten)]
    settings: Settings,
}

#[cfg(feature = "iceberg")]
pub async fn mirror(inspect: crate::flags::common::Inspect) -> Outcome {
    use crate::output::columns::texts;
    use ledgerlake::arrow::array::ListArray;
    use ledgerlake::arrow::datatypes::UInt64Type;
    let output = inspect.output.open()?;
    let made = inspect.level.reader(&inspect.table)?.open().await?.mirror().await?;
    let row = RecordBatch::try_from_iter([
        ("metadata", texts(&[&made.metadata], |path| Some(*path))),
        ("event", number(made.event)),
        ("snapshots", number(made.snapshots)),
        (
            "left_out",
            std::sync::Arc::new(ListArray::from_iter_primitive::<UInt64Type, _, _>([Some(
                made.left_out.iter().copied().map(Some),
            )])),
        ),
    ])?;
    output.say_or_list(&made.metadata, &row)
}

pub async fn import(
    Import { from, from_storage_option, time_zone, write, settings }: Import,
) -> Outcome {
    let output = write.output.open()?;
    let source = write.storage.other(&write.table, &from, from_storage_option);
    let options = time_zone.into_iter().fold(SourceOptions::new(), SourceOptions::time_zone);
    let done =
        settings.apply(write.builder()?).open_or_new().await?.import_from(source, options).await?;
    let mut words = match &done.event {
        None => "nothing new to import".to_owned(),
        Some(last) => format!(
            "imported {} with {}, through event {}",
            count(done.versions, "version"),
            count(done.files, "file"),
            last.event
        ),
    };
    if !done.left_out.is_empty() {
        words += &format!(
            "\nleft out, since the source can't read them any more: {}",
            done.left_out.join(", ")
        );
    }
    let row = RecordBatch::try_from_iter([
        ("event", number(done.event.as_ref().map(|last| last.event))),
        ("versions", number(done.versions)),
        ("files", number(done.files)),
        ("left_out", text_lists([Some(&done.left_out)])),
    ])?;
    let reported = output.say_or_list(&words, &row);
    if done.event.is_some() { after_commit(reported, &words) } else { reported }
}
