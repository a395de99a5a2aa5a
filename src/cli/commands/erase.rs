//! The `erase` command.

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::{EraseOptions, Erased, column_list};

use crate::failure::Outcome;
use crate::flags::common::Write;
use crate::flags::units::count;
use crate::output::columns::{flag, number, text_lists};
use crate::output::commits::after_commit;

#[derive(clap::Args)]
pub struct Erase {
    /// The rows, as a condition in SQL under today's column names; their earlier versions go too
    #[arg(long = "where", value_name = "EXPR")]
    filter: String,
    /// Erase only their cells in these columns, as in 'name,email' [default: the whole rows]
    #[arg(long, value_name = "COLUMNS")]
    columns: Option<Vec<String>>,
    /// Say how many rows, segments and points it would touch, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    write: Write,
}

pub async fn run(Erase { filter, columns, dry_run, write }: Erase) -> Outcome {
    let output = write.output.open()?;
    let names = columns.map(|lists| column_list::names(&lists.join(",")));
    let what = names.as_ref().map(|names| format!("{} in ", names.join(", "))).unwrap_or_default();
    let options =
        names.into_iter().fold(EraseOptions::new().dry_run(dry_run), EraseOptions::columns);
    let done = write.builder()?.open().await?.erase(filter, options).await?;
    let words = in_words(&done, &what);
    let reported = output.say_or_list(&words, &as_row(&done, dry_run)?);
    if done.event.is_some() { after_commit(reported, &words) } else { reported }
}

fn in_words(done: &Erased, what: &str) -> String {
    let did = done
        .event
        .as_ref()
        .map_or("would erase".to_owned(), |it| format!("event {}: erased", it.event));
    let mut lines = vec![match done.rows {
        0 => "nothing to erase".to_owned(),
        rows => format!(
            "{did} {what}{} of {}, which {} read",
            count(rows, "stored row"),
            count(done.segments, "segment"),
            count(done.points, "point")
        ),
    }];
    lines.extend((!done.vouched_columns.is_empty()).then(|| {
        let names = done.vouched_columns.join(", ");
        format!("these columns weren't personal, so their other cells in those segments are only vouched for: {names}")
    }));
    lines.extend(done.remnants.iter().map(|remnant| format!("would be left: {remnant}")));
    lines.join("\n")
}

fn as_row(done: &Erased, dry_run: bool) -> Outcome<RecordBatch> {
    Ok(RecordBatch::try_from_iter([
        ("event", number(done.event.as_ref().map(|event| event.event))),
        ("dry_run", flag(dry_run)),
        ("rows", number(done.rows)),
        ("segments", number(done.segments)),
        ("points", number(done.points)),
        ("vouched_columns", text_lists([Some(&done.vouched_columns)])),
        ("remnants", text_lists([Some(&done.remnants)])),
    ])?)
}
