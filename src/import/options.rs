//! What users can say about their files, in place of what would be worked out.

use std::fmt::Write;
use std::str::FromStr;

use arrow::array::timezone::Tz;
use arrow::datatypes::FieldRef;
use chrono::NaiveDate;
use encoding_rs::Encoding;

use super::FileFormat;
use super::values::Vocabulary;
use crate::error::{Error, Result};

/// What stands between a number's whole part and its fraction.
///
/// [`ImportOptions`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// How to read a date that ends with its year.
///
/// [`ImportOptions`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// `03/04/2026` is in April.
    DayFirst,
    /// `03/04/2026` is in March.
    MonthFirst,
}

impl FromStr for DecimalMark {
    type Err = Error;

    /// From `point` or `comma`, or the mark itself.
    fn from_str(name: &str) -> Result<Self> {
        match name {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(Error::bad_input(format!("{name:?} is no decimal mark; use point or comma"))),
        }
    }
}

impl FromStr for DateOrder {
    type Err = Error;

    /// From `dmy` or `mdy`.
    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            _ => Err(Error::bad_input(format!("{name:?} is no order of dates; use dmy or mdy"))),
        }
    }
}

/// How to read files. Whatever isn't set is worked out from each file.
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
    encoding: Option<String>,
    delimiter: Option<char>,
    pub(super) quote: Option<Option<char>>,
    pub(super) fill_short_rows: bool,
    pub(super) header_line: Option<u64>,
    pub(super) last_line: Option<u64>,
    pub(super) keep_empty_rows: bool,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) date_order: Option<DateOrder>,
    date_format: Option<String>,
    time_zone: Option<String>,
    nulls: Vec<String>,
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

    /// Makes the append safe to repeat with files of the same bytes, whatever their
    /// names. See [`Rows::idempotency_key`](crate::Rows::idempotency_key).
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

    /// The encoding of text without a byte-order mark, by a name such as `shift_jis`.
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
}

/// The options, with those that were given as text checked and parsed.
pub struct Rules {
    pub options: ImportOptions,
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<u8>,
    pub quote: Option<u8>,
    pub vocabulary: Vocabulary,
}

impl TryFrom<ImportOptions> for Rules {
    type Error = Error;

    fn try_from(options: ImportOptions) -> Result<Self> {
        let encoding = |name: &str| {
            // Python's and Java's spellings differ from the web's in their dashes.
            let spellings = [name.to_owned(), name.replace('_', "-"), name.replace(['-', '_'], "")];
            let found = |name: &String| Encoding::for_label_no_replacement(name.as_bytes());
            spellings.iter().find_map(found).ok_or_else(|| {
                Error::bad_input(format!("{name:?} is no encoding; write one such as windows-1250"))
            })
        };
        let quote = options.quote.unwrap_or(Some('"'));
        let sign = |sign: char| match u8::try_from(sign) {
            Ok(byte)
                if byte.is_ascii() && !b"\r\n".contains(&byte) && options.delimiter != quote =>
            {
                Ok(byte)
            }
            _ => Err(Error::bad_input(format!("{sign:?} can't be a delimiter or a quote here"))),
        };
        let zone = |name: &str| {
            name.parse::<Tz>().map_err(|_| {
                Error::bad_input(format!("{name:?} is no time zone; write Europe/Oslo or +01:00"))
            })
        };
        options.date_format.as_deref().map(check_date_format).transpose()?;
        Ok(Self {
            encoding: options.encoding.as_deref().map(encoding).transpose()?,
            delimiter: options.delimiter.map(sign).transpose()?,
            quote: quote.map(sign).transpose()?,
            vocabulary: Vocabulary {
                nulls: options.nulls.clone(),
                date_format: options.date_format.clone(),
                zone: options.time_zone.as_deref().map(zone).transpose()?,
            },
            options,
        })
    }
}

/// A time or a zone in the format would be parsed and then dropped. A date can't print one.
fn check_date_format(format: &str) -> Result<()> {
    let (date, mut printed) = (NaiveDate::default(), String::new());
    let prints = write!(printed, "{}", date.format(format)).is_ok();
    if prints && NaiveDate::parse_from_str(&printed, format) == Ok(date) {
        return Ok(());
    }
    Err(Error::bad_input(format!(
        "the date format {format:?} must give a day, a month and a year, and no time, as %d/%m/%y does"
    )))
}
