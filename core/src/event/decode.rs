//! Reads line 1 of an event, in whichever format it says that it has.

use serde::Deserialize;

use super::json::check_outline;
use super::{Body, format1, format2};
use crate::error::{Damage, Error, ErrorKind, Result};

/// The fields that every format keeps, so that any reader can tell whether it may read on.
#[derive(Deserialize)]
struct Demands {
    format: u64,
    #[serde(default)]
    reader_features: Vec<String>,
}

impl Demands {
    fn of(text: &str) -> serde_json::Result<Self> {
        // Where it plainly has no features, its first field tells all, and a whole pass is spared.
        let may_have_features = text.contains("reader_features") || text.contains("\\u");
        let format = match text.get(..12).filter(|_| !may_have_features) {
            Some(r#"{"format":1,"#) => 1,
            Some(r#"{"format":2,"#) => 2,
            _ => return serde_json::from_str(text),
        };
        Ok(Self { format, reader_features: Vec::new() })
    }
}

/// What can't be parsed is damage, unless it says that it needs a newer reader.
pub fn decode(number: u64, text: &[u8]) -> Result<Body> {
    let malformed = |error: serde_json::Error| {
        // It may quote a value of any length.
        Damage::event(number, format!("is malformed: {:.300}", error.to_string()))
    };
    let newer = |needs: String| {
        let problem = format!("event {number} uses {needs}; upgrade ledgerlake to read this table");
        Err(Error::new(ErrorKind::NewerFormat, problem))
    };
    let check_place = |found: u64| match found == number {
        true => Ok(()),
        false => {
            Err(Damage::event(number, format!("is out of place: its file holds event {found}")))
        }
    };
    let text = str::from_utf8(text).map_err(|error| malformed(serde::de::Error::custom(error)))?;
    check_outline(text).map_err(malformed)?;
    let demands = Demands::of(text).map_err(malformed)?;
    match (demands.format, demands.reader_features.first()) {
        (0, _) => Err(Damage::event(number, "is malformed: there is no format 0").into()),
        (1 | 2, Some(feature)) => newer(format!("the feature {:?}", format!("{feature:.255}"))),
        (1, None) => {
            let line: format1::Line = serde_json::from_str(text).map_err(malformed)?;
            check_place(line.event)?;
            line.check_fields().map_err(|broken| Damage::broken_rule(number, &broken))?;
            Ok(line.into_body())
        }
        (2, None) => {
            let line: format2::Line<'_> = serde_json::from_str(text).map_err(malformed)?;
            let body = line.into_body();
            check_place(body.event)?;
            Ok(body)
        }
        (format, _) => newer(format!("format {format}")),
    }
}
