//! A receipt, and its spelling as JSON.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, SecondsFormat, Utc};
use ledgerlake_core::digest::Digest;
use ledgerlake_core::event::{Time, refuse_repeated_keys};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::ReceiptParameter;
use crate::error::{Error, ErrorKind, Result};
use crate::evidence::Anchor;

pub const FORMAT: u64 = 1;

/// A record of a query, the points that it read and a digest of its result. It prints, and
/// parses, as JSON. See [`SqlSession::record`](crate::SqlSession::record).
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use ledgerlake::datafusion::prelude::SessionContext;
/// use ledgerlake::{Receipt, SqlSession};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// let session = SqlSession::new(SessionContext::new());
/// session.context().register_table("trades", trades.provider()?)?;
/// let kept = session.record("SELECT * FROM trades", None).await?.finish().await?.to_string();
///
/// let receipt: Receipt = kept.parse()?;
/// assert_eq!((receipt.rows, &receipt.tables[0].anchor), (2, &trades.anchor()?));
/// assert_eq!(Some(receipt.points[0].snapshot_id), trades.log().await?[0].snapshot_id);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    #[serde(deserialize_with = "read_format")]
    pub(super) format: u64,
    /// The query.
    pub statement: String,
    /// The values of its `$1` or `$name`.
    pub parameters: Vec<ReceiptParameter>,
    /// What `now()` gave.
    #[serde(serialize_with = "write_time", deserialize_with = "read_time")]
    pub now: DateTime<Utc>,
    /// The tables that it names.
    pub tables: Vec<ReceiptTable>,
    /// What it read of them.
    pub points: Vec<ReceiptPoint>,
    /// How many rows the result has.
    pub rows: u64,
    /// The digest of the result's columns and rows, in order.
    pub result_sha256: Digest,
    /// The file that the result was [written to](crate::Recording::save).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<ReceiptFile>,
    /// The versions of `ledgerlake` and `datafusion`, and the `platform`.
    pub engine: BTreeMap<String, String>,
    /// DataFusion's settings.
    pub settings: BTreeMap<String, String>,
}

/// The file that a [`Receipt`]'s result was handed over in.
///
/// [`Recording::save`](crate::Recording::save) has an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReceiptFile {
    /// `csv`, `json`, `jsonl`, `parquet`, `arrow` or `table`.
    pub format: String,
    /// Whether [formulas were escaped](crate::escape_formula), if it is CSV.
    pub escape_formulas: bool,
    /// Its size in bytes.
    pub size: u64,
    /// The SHA-256 of the whole file.
    pub sha256: Digest,
}

/// A table that a [`Receipt`]'s statement names.
///
/// [`Receipt`] has an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReceiptTable {
    /// As SQL spells it.
    pub name: String,
    /// Where it was. A copy elsewhere serves as well.
    pub location: String,
    /// The branch that is read where the statement names no point.
    pub branch: String,
    /// The ledger as it was then. Every point is resolved as of its last event.
    pub anchor: Anchor,
}

/// A point that a [`Receipt`]'s statement read.
///
/// [`Receipt`] has an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReceiptPoint {
    /// The table's name.
    pub table: String,
    /// What was asked for: `event`, `time`, `snapshot`, `tag` or `branch`, a space and its value.
    pub point: String,
    /// The snapshot that it stood for.
    pub snapshot_id: Digest,
    /// False for a time after the anchor's last event.
    pub settled: bool,
    /// The tag that was given to that snapshot, so that it outlives `expire`.
    pub tag: Option<String>,
}

impl Receipt {
    pub(super) fn is_of_first_release(&self) -> bool {
        self.engine.get("ledgerlake").is_some_and(|version| version == "0.1.0")
    }
}

pub fn engine() -> BTreeMap<String, String> {
    [
        ("ledgerlake", env!("CARGO_PKG_VERSION")),
        ("datafusion", datafusion::DATAFUSION_VERSION),
        ("platform", &format!("{ARCH}-{OS}")),
    ]
    .map(|(name, version)| (name.to_owned(), version.to_owned()))
    .into()
}

fn write_time<S: Serializer>(time: &DateTime<Utc>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format_time(time))
}

pub fn format_time(time: &DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, true)
}

fn read_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let format = u64::deserialize(deserializer)?;
    let unknown = || serde::de::Error::custom(format!("the receipt's format {format} is unknown"));
    (format == FORMAT).then_some(format).ok_or_else(unknown)
}

fn read_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DateTime<Utc>, D::Error> {
    Time::deserialize(deserializer).map(Time::utc)
}

impl FromStr for Receipt {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let json = text.trim_start_matches('\u{feff}').as_bytes();
        let malformed = |error: serde_json::Error| {
            Error::bad_input(format!("that isn't a receipt: {:.300}", error.to_string()))
        };
        refuse_repeated_keys(json).map_err(malformed)?;
        match serde_json::from_slice::<Version>(json).map_err(malformed)?.format {
            FORMAT => serde_json::from_slice(json).map_err(malformed),
            0 => Err(Error::bad_input("that isn't a receipt: there is no format 0")),
            newer => Err(Error::new(
                ErrorKind::NewerFormat,
                format!("the receipt uses format {newer}; upgrade ledgerlake to read it"),
            )),
        }
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", serde_json::to_string_pretty(self).map_err(|_| fmt::Error)?)
    }
}
