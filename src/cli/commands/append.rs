//! The `append` command.

use std::path::PathBuf;
use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use ledgerlake::arrow::datatypes::{FieldRef, Schema};
use ledgerlake::{
    DateOrder, DecimalMark, EventInfo, FileFormat, ImportOptions, MaxDeletes, Operation, Point,
    Preview, UpsertOptions, memory_limited,
};

use crate::failure::{Failure, Outcome};
use crate::flags::common::{Settings, Write};
use crate::flags::units::{changes_of, count, parse_size};
use crate::output::columns::texts;
use crate::output::commits::{report, report_counts};
use crate::output::{Output, will_replace};
use crate::sql::column_types;
use crate::terminal::escape::harmless;
use crate::terminal::stderr::note;
use ledgerlake::datafusion::prelude::SessionConfig;

#[derive(clap::Args)]
pub struct Append {
    #[command(flatten)]
    write: Write,
    /// The files or folders; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read and check everything, say what would be appended, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Fail if there is no table yet, instead of making it
    #[arg(long)]
    no_create: bool,
    /// Add the columns that the table lacks
    #[arg(long)]
    add_columns: bool,
    /// In the same event, take out the rows that pass this SQL filter; all new rows must pass it too
    #[arg(long, value_name = "EXPR")]
    replace_where: Option<String>,
    /// Put each row in the place of any that has its primary key
    #[arg(long, conflicts_with = "replace_where")]
    upsert: bool,
    /// With --upsert, delete the rows whose keys the files lack, and record only what differs
    #[arg(long, requires = "upsert")]
    delete_missing: bool,
    /// With --delete-missing, refuse to delete more rows than this, such as 500 or 2%
    #[arg(long, value_name = "ROWS", requires = "delete_missing")]
    max_deletes: Option<MaxDeletes>,
    /// About how much an upsert, a key's check or clustering may hold before it spills to the temporary folder
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<u64>,
    /// Refuse a file that has no rows or lacks a column, as --replace-where and --upsert do
    #[arg(long)]
    strict: bool,
    /// Let a file without rows through --replace-where, --delete-missing or --strict
    #[arg(long)]
    allow_empty: bool,
    /// Let a file that lacks a column through --replace-where, --upsert or --strict
    #[arg(long)]
    allow_missing_columns: bool,
    /// The branch to append to
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
    /// Append only if no event has this key; a repeat with the same files and flags succeeds and writes nothing
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// The size at which to start another segment
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "128MiB")]
    target_size: u64,
    #[command(flatten)]
    read_flags: ReadFlags,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
#[command(
    next_help_heading = "In place of what is worked out from each file, or from earlier loads"
)]
struct ReadFlags {
    /// csv, json, parquet or arrow
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<FileFormat>,
    /// The types of some new columns, as in 'zip VARCHAR, price DECIMAL(10,2)'
    #[arg(long, value_name = "COLUMNS")]
    types: Option<String>,
    /// The encoding of text that isn't UTF-8, such as windows-1250 or shift_jis
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The character between cells, or `tab`
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<char>,
    /// The character around quoted cells, or `none`
    #[arg(long, value_name = "CHAR", value_parser = parse_quote)]
    quote: Option<Quote>,
    /// Fill up a row that has too few cells with nulls
    #[arg(long)]
    fill_short_rows: bool,
    /// The line of the header, from 1; 0 if there is none
    #[arg(long, value_name = "N")]
    header_line: Option<u64>,
    /// Leave out the rows after this line
    #[arg(long, value_name = "N")]
    last_line: Option<u64>,
    /// Take a row of empty cells for a row of nulls
    #[arg(long)]
    keep_empty_rows: bool,
    /// point, as in 1,234.5, or comma, as in 1.234,5
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<DecimalMark>,
    /// dmy or mdy, for dates such as 03/04/2026
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The spelling of dates, such as %d/%m/%y
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// The zone of timestamps without one, such as Europe/Oslo or +01:00
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<String>,
    /// The text that means null, in text columns too; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,
    /// Keep NA and the like as text in text columns, though they are null in others
    #[arg(long)]
    keep_null_markers: bool,
    /// Let a column of numbers take amounts in several currencies
    #[arg(long)]
    drop_currency: bool,
    /// Don't turn folders called KEY=VALUE into columns
    #[arg(long)]
    no_path_columns: bool,
}

fn parse_delimiter(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| "write one character, such as ';', or tab"),
    }
}

#[derive(Clone)]
struct Quote(Option<char>);

fn parse_quote(text: &str) -> Result<Quote, &'static str> {
    let quote = (text != "none").then(|| text.parse()).transpose();
    quote.map(Quote).map_err(|_| "write one character, or none")
}

impl ReadFlags {
    async fn options(self) -> Outcome<ImportOptions> {
        type Options = ImportOptions;
        let mut options = Options::new()
            .keep_empty_rows(self.keep_empty_rows)
            .fill_short_rows(self.fill_short_rows)
            .keep_null_markers(self.keep_null_markers)
            .drop_currency(self.drop_currency)
            .path_columns(!self.no_path_columns);
        if let Some(types) = &self.types {
            options = options
                .types(column_types::parse(types, "--types").await?.fields().iter().cloned());
        }
        options = self.input_format.into_iter().fold(options, Options::input_format);
        options = self.encoding.into_iter().fold(options, Options::encoding);
        options = self.delimiter.into_iter().fold(options, Options::delimiter);
        options = self.quote.into_iter().map(|quote| quote.0).fold(options, Options::quote);
        options = self.header_line.into_iter().fold(options, Options::header_line);
        options = self.last_line.into_iter().fold(options, Options::last_line);
        options = self.decimal_mark.into_iter().fold(options, Options::decimal_mark);
        options = self.date_order.into_iter().fold(options, Options::date_order);
        options = self.date_format.into_iter().fold(options, Options::date_format);
        options = self.time_zone.into_iter().fold(options, Options::time_zone);
        Ok(self.null.into_iter().fold(options, Options::null))
    }
}

pub async fn run(args: Append) -> Outcome {
    let (output, name) = (args.write.output.open()?, &args.write.table);
    if args.files.iter().any(|file| will_replace(file)) {
        return Err(Failure::Usage("--output would replace one of the files to append".to_owned()));
    }
    let options =
        args.read_flags.options().await?.add_columns(args.add_columns).strict(args.strict);
    let options =
        options.allow_empty(args.allow_empty).allow_missing_columns(args.allow_missing_columns);
    let options = args.idempotency_key.iter().fold(options, ImportOptions::idempotency_key);
    let mut builder = args.settings.apply(args.write.builder()?).target_size(args.target_size);
    if let Some(bytes) = args.memory_limit {
        builder = builder.runtime_env(memory_limited(SessionConfig::new(), bytes)?.1);
    }
    let upsert = args.upsert.then(|| UpsertOptions::new().delete_missing(args.delete_missing));
    let upsert = upsert.map(|it| args.max_deletes.into_iter().fold(it, UpsertOptions::max_deletes));
    let table = if args.no_create { builder.open().await? } else { builder.open_or_new().await? };
    let table = table.on_branch(&args.branch);
    let before = table.schema(Point::Latest).await.ok();
    if args.dry_run {
        let preview = match upsert {
            Some(upsert) => table.preview_upsert_files(&args.files, options, upsert).await?,
            None => {
                table
                    .preview_files(args.replace_where.map(Into::into), &args.files, options)
                    .await?
            }
        };
        list_new_columns(&format!("{name} would have"), before.as_deref(), &preview.schema);
        return match (upsert, &preview.original) {
            (Some(_), None) => report_counts(output, preview.counts),
            _ => report_preview(output, &preview),
        };
    }
    let event = match (args.replace_where, upsert) {
        (_, Some(upsert)) => Some(table.upsert_files(&args.files, options, upsert).await?),
        (Some(filter), _) => table.replace_where_with_files(filter, &args.files, options).await?,
        _ => Some(table.append_files(&args.files, options).await?),
    };
    let Some(event) = event else {
        return report(output, &[], "there are no rows to replace, and none to append");
    };
    if event.repeat.is_some() {
        let words = format!("{}; nothing was written", repeated(&event));
        return report(output, &[event], &words);
    }
    let after = table.schema(Point::Latest).await?;
    list_new_columns(&format!("{name} has"), before.as_deref(), &after);
    let (rows, segments) =
        (count(event.added_records, "row"), count(event.added_segments, "segment"));
    let words = match event.operation {
        Operation::Overwrite => format!(
            "event {}: replaced {} with {rows}",
            event.event,
            count(event.deleted_records, "row")
        ),
        Operation::Upsert => format!("event {}: {}", event.event, changes_of(&event)),
        _ => format!("event {}: appended {rows} in {segments}", event.event),
    };
    report(output, &[event], &words)
}

fn repeated(original: &EventInfo) -> String {
    if let Some(undone) = original.repeat.and_then(|repeat| repeat.undone_by) {
        note(&format!(
            "warning: event {undone} has undone that append, or lost rows of it; another key would make it again"
        ));
    }
    if original.operation == Operation::Upsert {
        return format!("event {} already made this upsert", original.event);
    }
    let these = if original.added_records == 1 { "this" } else { "these" };
    format!(
        "event {} already appended {these} {}",
        original.event,
        count(original.added_records, "row")
    )
}

fn list_new_columns(table_has: &str, before: Option<&Schema>, after: &Schema) {
    let old: std::collections::HashSet<_> =
        before.iter().flat_map(|before| before.fields()).collect();
    let line = |field: &FieldRef| {
        let required = if field.is_nullable() { "" } else { " NOT NULL" };
        format!("\n  {} {}{required}", harmless(field.name()), field.data_type())
    };
    let columns: String =
        after.fields().iter().filter(|field| !old.contains(field)).map(line).collect();
    if !columns.is_empty() {
        note(&format!("{table_has} these new columns:{columns}"));
    }
}

fn report_preview(output: Output, preview: &Preview) -> Outcome {
    let inputs = &preview.inputs;
    let rows: UInt64Array = inputs.iter().map(|input| input.rows).collect();
    let words = match &preview.original {
        Some(original) => format!("{}; nothing would be written", repeated(original)),
        None => {
            let (rows, files) =
                (count(rows.values().iter().sum(), "row"), count(inputs.len() as u64, "file"));
            let replaced = Some(preview.replaced_records).filter(|&rows| rows > 0);
            let replaced = replaced.map(|rows| format!(" in place of {}", count(rows, "row")));
            format!(
                "would append {rows} from {files}{}; nothing was written",
                replaced.unwrap_or_default()
            )
        }
    };
    let rows = RecordBatch::try_from_iter([
        ("name", texts(inputs, |input| Some(input.name.clone()))),
        ("sha256", texts(inputs, |input| input.sha256)),
        ("rows", Arc::new(rows) as ArrayRef),
    ])?;
    output.say_or_list(&words, &rows)
}
