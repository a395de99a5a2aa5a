//! What an event records of how a file was read, and what later loads take from that.

use std::collections::BTreeSet;
use std::fmt;

use super::{DateOrder, DecimalMark, FileFormat};
use crate::log::Resolved;

/// One thing about how a file was read. Its spelling is stored, so it must never change.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    Format(FileFormat),
    Delimiter(char),
    DecimalMark(DecimalMark),
    DateOrder(DateOrder),
    DateFormat(String),
    TimeZone(String),
    /// Null in text columns too.
    Null(String),
    /// Null in a column that isn't text.
    NullMarker(String),
    KeepNullMarkers,
    Currency(String),
    DropCurrency,
    /// One that tells nothing about later files, such as `header-line=3`.
    Other(String),
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Format(FileFormat::Csv) => write!(f, "input-format=csv"),
            Self::Format(FileFormat::Json) => write!(f, "input-format=json"),
            Self::Format(FileFormat::Parquet) => write!(f, "input-format=parquet"),
            Self::Format(FileFormat::Arrow) => write!(f, "input-format=arrow"),
            Self::Delimiter('\t') => write!(f, "delimiter=tab"),
            Self::Delimiter(delimiter) => write!(f, "delimiter={delimiter}"),
            Self::DecimalMark(DecimalMark::Point) => write!(f, "decimal-mark=point"),
            Self::DecimalMark(DecimalMark::Comma) => write!(f, "decimal-mark=comma"),
            Self::DateOrder(DateOrder::DayFirst) => write!(f, "date-order=dmy"),
            Self::DateOrder(DateOrder::MonthFirst) => write!(f, "date-order=mdy"),
            Self::DateFormat(format) => write!(f, "date-format={format}"),
            Self::TimeZone(zone) => write!(f, "time-zone={zone}"),
            Self::Null(text) => write!(f, "null={text}"),
            Self::NullMarker(text) => write!(f, "null-marker={text}"),
            Self::KeepNullMarkers => write!(f, "keep-null-markers"),
            Self::Currency(sign) => write!(f, "currency={sign}"),
            Self::DropCurrency => write!(f, "drop-currency"),
            Self::Other(text) => f.write_str(text),
        }
    }
}

impl Setting {
    /// `None` for one that tells nothing about later files.
    fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once('=').unwrap_or((text, "")) {
            ("input-format", name) => Self::Format(name.parse().ok()?),
            ("delimiter", "tab") => Self::Delimiter('\t'),
            ("delimiter", delimiter) => Self::Delimiter(delimiter.parse().ok()?),
            ("decimal-mark", mark) => Self::DecimalMark(mark.parse().ok()?),
            ("date-order", order) => Self::DateOrder(order.parse().ok()?),
            ("date-format", format) => Self::DateFormat(format.to_owned()),
            ("time-zone", zone) => Self::TimeZone(zone.to_owned()),
            ("null", text) => Self::Null(text.to_owned()),
            ("null-marker", text) => Self::NullMarker(text.to_owned()),
            ("keep-null-markers", _) => Self::KeepNullMarkers,
            ("currency", sign) => Self::Currency(sign.to_owned()),
            ("drop-currency", _) => Self::DropCurrency,
            _ => return None,
        })
    }
}

/// How a table's earlier files were read. Where they disagree, they settle nothing.
#[derive(Default)]
pub struct RecordedSettings {
    settings: BTreeSet<Setting>,
    /// A file with another delimiter comes from another program.
    marks: BTreeSet<(char, DecimalMark)>,
}

/// The values of all the settings of one kind.
macro_rules! values {
    ($recorded:expr, $kind:ident) => {
        $recorded.settings.iter().filter_map(|setting| match setting {
            Setting::$kind(value) => Some(value),
            _ => None,
        })
    };
}

fn only<T>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|_| values.next().is_none())
}

impl RecordedSettings {
    /// Those of the earlier loads into a snapshot that had one of these formats.
    pub fn of(table: Option<&Resolved>, formats: impl Iterator<Item = FileFormat>) -> Self {
        let (formats, mut recorded) = (formats.collect(), Self::default());
        for settings in table.iter().flat_map(|head| head.node.input_settings()) {
            recorded.add(&settings, &formats);
        }
        recorded
    }

    /// Counts an earlier file in, if it had one of these `formats`.
    fn add(&mut self, recorded: &[String], formats: &BTreeSet<FileFormat>) {
        let settings = recorded.iter().filter_map(|text| Setting::parse(text)).collect();
        let file = Self { settings, ..Self::default() };
        if values!(file, Format).any(|format| formats.contains(format)) {
            let marks = values!(file, Delimiter).zip(values!(file, DecimalMark));
            self.marks.extend(marks.map(|(&delimiter, &mark)| (delimiter, mark)));
            self.settings.extend(file.settings);
        }
    }

    pub fn has(&self, setting: &Setting) -> bool {
        self.settings.contains(setting)
    }

    pub fn mark(&self, delimiter: u8) -> Option<DecimalMark> {
        only(self.marks.iter().filter(|pair| pair.0 == char::from(delimiter)).map(|pair| pair.1))
    }

    pub fn has_decimal_commas(&self) -> bool {
        self.has(&Setting::DecimalMark(DecimalMark::Comma))
    }

    pub fn order(&self) -> Option<DateOrder> {
        only(values!(self, DateOrder)).copied()
    }

    pub fn date_format(&self) -> Option<&String> {
        only(values!(self, DateFormat)).filter(|_| values!(self, DateOrder).count() < 2)
    }

    pub fn time_zone(&self) -> Option<&String> {
        only(values!(self, TimeZone))
    }

    pub fn nulls(&self) -> impl Iterator<Item = &String> {
        values!(self, Null)
    }

    /// All that has stood for null.
    pub fn null_markers(&self) -> impl Iterator<Item = &str> {
        values!(self, NullMarker).chain(self.nulls()).map(String::as_str)
    }

    pub fn currencies(&self) -> impl Iterator<Item = &str> {
        values!(self, Currency).map(String::as_str)
    }
}
