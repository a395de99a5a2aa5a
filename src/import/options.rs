//! What users can say about their files, in place of what would be worked out.

use std::collections::BTreeSet;

use arrow::datatypes::FieldRef;
use ledgerlake_core::digest::Digest;
use ledgerlake_core::schema::encode_columns;

use super::FileFormat;
use super::notation::{DateOrder, DecimalMark};
use super::recorded_settings::Setting;
use crate::error::{Error, Result};
use std::str::FromStr;

/// How to read files. Whatever isn't set is worked out from each file, or else taken from
/// how the table's earlier files were read.
///
/// A file that leaves room for doubt is refused, and the message names a flag of the
/// program. The method of that name settles it here.
///
/// ```
/// use ledgerlake::arrow::datatypes::{DataType, Field};
/// use ledgerlake::{DateOrder, DecimalMark, FileFormat, ImportOptions};
///
/// let options = ImportOptions::new()
///     .input_format(FileFormat::Csv)
///     .decimal_mark(DecimalMark::Comma)
///     .date_order(DateOrder::DayFirst)
///     .types([Field::new("zip", DataType::Utf8, true)]);
///
/// // A spreadsheet's export, with a title above the rows and totals below them.
/// let report = ImportOptions::new()
///     .encoding("windows-1252")
///     .delimiter(';')
///     .quote(None)
///     .header_line(3)
///     .last_line(120)
///     .fill_short_rows(true)
///     .keep_empty_rows(true)
///     .date_format("%d.%m.%y")
///     .time_zone("Europe/Oslo")
///     .null("n/a");
///
/// // `NA` is Namibia here, and the currency has a column of its own.
/// let payments = ImportOptions::new().keep_null_markers(true).drop_currency(true).strict(true);
///
/// // For `replace_where_with_files`: a day may have no rows, or fewer columns.
/// let lenient = ImportOptions::new().allow_empty(true).allow_missing_columns(true);
///
/// // New columns are welcome, but not from the names of folders.
/// let growing = ImportOptions::new().add_columns(true).path_columns(false);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    pub(super) input_format: Option<FileFormat>,
    pub(super) add_columns: bool,
    pub(super) key: Option<String>,
    pub(super) types: Vec<FieldRef>,
    pub(super) no_path_columns: bool,
    pub(super) encoding: Option<String>,
    pub(super) delimiter: Option<char>,
    pub(super) quote: Option<Option<char>>,
    pub(super) fill_short_rows: bool,
    pub(super) header_line: Option<u64>,
    pub(super) last_line: Option<u64>,
    pub(super) keep_empty_rows: bool,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) date_order: Option<DateOrder>,
    pub(super) date_format: Option<String>,
    pub(super) time_zone: Option<String>,
    pub(super) nulls: Vec<String>,
    pub(super) keep_null_markers: bool,
    pub(super) drop_currency: bool,
    pub(super) strict: bool,
    pub(super) allow_empty: bool,
    pub(super) allow_missing_columns: bool,
}

impl ImportOptions {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to add the columns that the table lacks. See
    /// [`Rows::add_columns`](crate::Rows::add_columns).
    pub fn add_columns(self, add_columns: bool) -> Self {
        Self { add_columns, ..self }
    }

    /// Whether to refuse a file that has no rows, or lacks a column. See
    /// [`Rows::strict`](crate::Rows::strict).
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Whether a file without rows may replace some.
    pub fn allow_empty(self, allow_empty: bool) -> Self {
        Self { allow_empty, ..self }
    }

    /// Whether a file that lacks a column may replace rows.
    pub fn allow_missing_columns(self, allow_missing_columns: bool) -> Self {
        Self { allow_missing_columns, ..self }
    }

    /// Makes the append safe to repeat with the same options and files of the same bytes,
    /// whatever their names. See [`Rows::idempotency_key`](crate::Rows::idempotency_key).
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Reads every file as this format.
    pub fn input_format(self, format: FileFormat) -> Self {
        Self { input_format: Some(format), ..self }
    }

    /// Gives these new columns their types, instead of inferring them.
    pub fn types(mut self, columns: impl IntoIterator<Item = impl Into<FieldRef>>) -> Self {
        self.types.extend(columns.into_iter().map(Into::into));
        self
    }

    /// Whether folders called `key=value` give columns. They do by default.
    pub fn path_columns(self, path_columns: bool) -> Self {
        Self { no_path_columns: !path_columns, ..self }
    }

    /// The encoding of text that has no byte-order mark and isn't UTF-8, such as `shift_jis`.
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    /// The ASCII character between a CSV file's cells.
    pub fn delimiter(self, delimiter: char) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// The ASCII character around a CSV file's quoted cells, or `None` if it has none.
    pub fn quote(self, quote: Option<char>) -> Self {
        Self { quote: Some(quote), ..self }
    }

    /// Whether a CSV row with too few cells is filled up with nulls. By default it is refused.
    pub fn fill_short_rows(self, fill_short_rows: bool) -> Self {
        Self { fill_short_rows, ..self }
    }

    /// The line of a CSV file's header, counted from 1. With 0 there is none, and the
    /// cells are the table's columns in order.
    pub fn header_line(self, line: u64) -> Self {
        Self { header_line: Some(line), ..self }
    }

    /// Leaves out the rows of a CSV file that start after this line.
    pub fn last_line(self, line: u64) -> Self {
        Self { last_line: Some(line), ..self }
    }

    /// Whether a CSV row of empty cells is a row of nulls. By default it is passed over.
    pub fn keep_empty_rows(self, keep_empty_rows: bool) -> Self {
        Self { keep_empty_rows, ..self }
    }

    /// Settles what `1,234` means in a CSV file.
    pub fn decimal_mark(self, mark: DecimalMark) -> Self {
        Self { decimal_mark: Some(mark), ..self }
    }

    /// Settles what `03/04/2026` means.
    pub fn date_order(self, order: DateOrder) -> Self {
        Self { date_order: Some(order), ..self }
    }

    /// The spelling of dates, in `strftime`'s terms, such as `%d/%m/%y`. A time may
    /// follow such a date. `%y` stands for 1970 to 2069.
    pub fn date_format(self, format: impl Into<String>) -> Self {
        Self { date_format: Some(format.into()), ..self }
    }

    /// The zone of timestamps that are written without one, such as `Europe/Oslo` or `+01:00`.
    pub fn time_zone(self, zone: impl Into<String>) -> Self {
        Self { time_zone: Some(zone.into()), ..self }
    }

    /// Takes this text for null, in text columns too. The usual markers then no longer
    /// count. It may be given more than once.
    pub fn null(mut self, marker: impl Into<String>) -> Self {
        self.nulls.push(marker.into());
        self
    }

    /// Whether the usual null markers are text in a text column, though they are null in others.
    /// By default that is refused as in doubt.
    pub fn keep_null_markers(self, keep_null_markers: bool) -> Self {
        Self { keep_null_markers, ..self }
    }

    /// Whether one column of numbers may take amounts in several currencies.
    pub fn drop_currency(self, drop_currency: bool) -> Self {
        Self { drop_currency, ..self }
    }

    /// With an option of `read_files` or of Python, which is named as the method here.
    #[doc(hidden)]
    pub fn with(self, name: &str, value: &str) -> Result<Self> {
        fn parsed<T: FromStr>(name: &str, value: &str) -> Result<T> {
            value
                .parse()
                .map_err(|_| Error::bad_input(format!("the option {name} can't be {value:?}")))
        }
        Ok(match name {
            "input_format" => self.input_format(parsed(name, value)?),
            "encoding" => self.encoding(value),
            "delimiter" => self.delimiter(if value == "tab" { '\t' } else { parsed(name, value)? }),
            "quote" => self.quote((value != "none").then(|| parsed(name, value)).transpose()?),
            "fill_short_rows" => self.fill_short_rows(parsed(name, value)?),
            "header_line" => self.header_line(parsed(name, value)?),
            "last_line" => self.last_line(parsed(name, value)?),
            "keep_empty_rows" => self.keep_empty_rows(parsed(name, value)?),
            "decimal_mark" => self.decimal_mark(parsed(name, value)?),
            "date_order" => self.date_order(parsed(name, value)?),
            "date_format" => self.date_format(value),
            "time_zone" => self.time_zone(value),
            "null" => self.null(value),
            "keep_null_markers" => self.keep_null_markers(parsed(name, value)?),
            "drop_currency" => self.drop_currency(parsed(name, value)?),
            "path_columns" => self.path_columns(parsed(name, value)?),
            _ => {
                return Err(Error::bad_input(format!(
                    "there is no option {name} for reading files; they are append's flags, such as decimal_mark and date_order"
                )));
            }
        })
    }

    /// Those that say how to read the files.
    pub(super) fn settings(&self) -> BTreeSet<Setting> {
        let other = |name: &str, value: Option<String>| {
            value.map(|value| Setting::Other(format!("{name}={value}")))
        };
        let switch = |name: &str, is_on: bool| is_on.then(|| Setting::Other(name.to_owned()));
        let quote = |quote: Option<char>| quote.map_or("none".to_owned(), String::from);
        let settings = [
            self.input_format.map(Setting::Format),
            self.delimiter.map(Setting::Delimiter),
            self.decimal_mark.map(Setting::DecimalMark),
            self.date_order.map(Setting::DateOrder),
            self.date_format.clone().map(Setting::DateFormat),
            self.time_zone.clone().map(Setting::TimeZone),
            self.keep_null_markers.then_some(Setting::KeepNullMarkers),
            self.drop_currency.then_some(Setting::DropCurrency),
            other(
                "encoding",
                self.parsed_encoding().ok().flatten().map(|it| it.name().to_lowercase()),
            ),
            other("quote", self.quote.map(quote)),
            other("header-line", self.header_line.map(|line| line.to_string())),
            other("last-line", self.last_line.map(|line| line.to_string())),
            other("types", self.types_digest()),
            switch("fill-short-rows", self.fill_short_rows),
            switch("keep-empty-rows", self.keep_empty_rows),
            switch("no-path-columns", self.no_path_columns),
        ];
        settings
            .into_iter()
            .flatten()
            .chain(self.nulls.iter().cloned().map(Setting::Null))
            .collect()
    }

    /// The event's schema has the types themselves, and they would be long beside each file.
    fn types_digest(&self) -> Option<String> {
        let mut spelled = Vec::new();
        encode_columns(&self.types.clone().into(), &mut spelled).ok()?;
        (!self.types.is_empty()).then(|| format!("{:.16}", Digest::of(&spelled).to_string()))
    }
}
