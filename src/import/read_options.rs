//! The options of one append, checked, parsed, and filled in from the table's earlier loads.

use arrow::array::timezone::Tz;
use encoding_rs::Encoding;

use super::ImportOptions;
use super::recorded_settings::{RecordedSettings, Setting};
use super::values::{DateFormat, ParseOptions};
use crate::error::{Error, Result};

pub struct ReadOptions {
    pub options: ImportOptions,
    pub recorded: RecordedSettings,
    /// What holds only because it held for the earlier loads.
    pub inherited: Vec<Setting>,
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<u8>,
    pub quote: Option<u8>,
    pub parsing: ParseOptions,
    /// Whether `NA` in a text column is text, though it is null in another.
    pub keeps_markers: bool,
    /// Whether the rows take the place of others.
    pub replaces: bool,
}

impl ImportOptions {
    pub(super) fn parsed_encoding(&self) -> Result<Option<&'static Encoding>> {
        let Some(name) = &self.encoding else {
            return Ok(None);
        };
        // Python's and Java's spellings differ from the web's in their dashes.
        let spellings = [name.clone(), name.replace('_', "-"), name.replace(['-', '_'], "")];
        let found = |name: &String| Encoding::for_label_no_replacement(name.as_bytes());
        spellings.iter().find_map(found).map(Some).ok_or_else(|| {
            Error::bad_input(format!("{name:?} is no encoding; write one such as windows-1250"))
        })
    }

    /// The earlier loads' flags on whose subject these options are silent. An encoding isn't
    /// among them: text in another would be garbled without a sign.
    fn inherited(&self, recorded: &RecordedSettings) -> Vec<Setting> {
        let mut inherited = Vec::new();
        if self.nulls.is_empty() && !self.keep_null_markers {
            match (recorded.has(&Setting::KeepNullMarkers), recorded.nulls().next()) {
                (true, None) => inherited.push(Setting::KeepNullMarkers),
                (true, Some(_)) => {}
                (false, _) => inherited.extend(recorded.nulls().cloned().map(Setting::Null)),
            }
        }
        if self.date_format.is_none() && self.date_order.is_none() {
            inherited.extend(recorded.date_format().cloned().map(Setting::DateFormat));
        }
        if self.time_zone.is_none() {
            inherited.extend(recorded.time_zone().cloned().map(Setting::TimeZone));
        }
        if !self.drop_currency && recorded.has(&Setting::DropCurrency) {
            inherited.push(Setting::DropCurrency);
        }
        inherited
    }
}

impl ReadOptions {
    pub fn new(options: ImportOptions, recorded: RecordedSettings, replaces: bool) -> Result<Self> {
        let quote = options.quote.unwrap_or(Some('"'));
        let sign = |sign: char| match u8::try_from(sign) {
            Ok(byte)
                if byte.is_ascii() && !b"\r\n".contains(&byte) && options.delimiter != quote =>
            {
                Ok(byte)
            }
            _ => Err(Error::bad_input(format!("{sign:?} can't be a delimiter or a quote here"))),
        };
        let (inherited, mut keeps_markers) = (options.inherited(&recorded), false);
        let mut parsing =
            ParseOptions { replaces_markers: !options.nulls.is_empty(), ..ParseOptions::default() };
        for setting in options.settings().iter().chain(&inherited) {
            match setting {
                Setting::Null(text) => parsing.nulls.push(text.clone()),
                Setting::DateFormat(format) => parsing.date_format = Some(DateFormat::new(format)?),
                Setting::TimeZone(name) => parsing.zone = Some(zone(name)?),
                Setting::DropCurrency => parsing.drops_currency = true,
                Setting::KeepNullMarkers => keeps_markers = true,
                _ => {}
            }
        }
        Ok(Self {
            encoding: options.parsed_encoding()?,
            delimiter: options.delimiter.map(sign).transpose()?,
            quote: quote.map(sign).transpose()?,
            options,
            recorded,
            inherited,
            parsing,
            keeps_markers,
            replaces,
        })
    }
}

fn zone(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        Error::bad_input(format!("{name:?} is no time zone; write Europe/Oslo or +01:00"))
    })
}
