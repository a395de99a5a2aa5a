//! What a handle was opened with, and what that asks of its table.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use ledgerlake_core::event::{MAIN, Properties, Settings, SigningKey};
use ledgerlake_core::schema::{BoundsPolicy, TableSchema};
use ledgerlake_core::state::TableState;

use crate::error::{Error, Result};
use crate::log::Verify;

const DEFAULT_SEGMENT_BYTES: u64 = 128 << 20;
const DEFAULT_MAX_CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);

/// What SQL calls the settings that a table is made with.
pub const SETTINGS: [&str; 3] = ["append_only", "bounds", "min_retention"];

/// A property under a setting's name would look like a guard, and guard nothing.
pub fn check_property_name(name: &str) -> Result<()> {
    match SETTINGS.contains(&&*name.to_lowercase().replace('-', "_")) {
        true => Err(Error::bad_input(format!(
            "{name} is no property, but a setting that a table is made with; only `retain` changes one later"
        ))),
        false => Ok(()),
    }
}

/// Rounded up, so that no less is kept than was asked for.
pub fn whole_seconds(age: Duration) -> u64 {
    age.as_secs().saturating_add((age.subsec_nanos() > 0).into())
}

#[derive(Clone)]
pub struct Clock(pub Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>);

impl Clock {
    pub fn now(&self) -> DateTime<Utc> {
        self.0()
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Clock")
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub clock: Clock,
    pub level: Verify,
    pub segment_bytes: u64,
    pub key: Option<SigningKey>,
    pub max_clock_skew: Duration,
    pub bounds: Option<Vec<String>>,
    pub append_only: bool,
    pub retention_seconds: u64,
    pub properties: Properties,
    pub without_erased: bool,
    /// Whether to read an export's columns that only its exporter vouches for.
    pub reads_vouched: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            level: Verify::default(),
            segment_bytes: DEFAULT_SEGMENT_BYTES,
            max_clock_skew: DEFAULT_MAX_CLOCK_SKEW,
            bounds: None,
            append_only: false,
            retention_seconds: 0,
            properties: Properties::new(),
            without_erased: false,
            reads_vouched: false,
            key: None,
            clock: Clock(Arc::new(|| SystemTime::now().into())),
        }
    }
}

impl Options {
    /// The settings for a table that this handle makes.
    pub fn settings(&self, schema: &TableSchema) -> Result<Settings> {
        let chosen = self.bounds.as_ref().map(|names| BoundsPolicy::for_names(names, schema));
        let (append_only, retention_seconds) = (self.append_only, self.retention_seconds);
        Ok(Settings {
            bounds: chosen.transpose()?.unwrap_or_default(),
            append_only,
            retention_seconds,
        })
    }

    /// Whether this handle would have given the table these bounds, or doesn't mind.
    pub fn accepts(&self, settings: &Settings, schema: &TableSchema) -> bool {
        self.bounds.is_none()
            || self.settings(schema).is_ok_and(|own| own.bounds == settings.bounds)
    }

    /// Refuses a table that lacks a property which this handle asks for.
    pub fn check_properties(&self, found: Option<&Properties>) -> Result<()> {
        let differs =
            |&(name, value): &(&String, _)| found.and_then(|it| it.get(name)) != Some(value);
        self.properties.iter().find(differs).map_or(Ok(()), |(name, _)| {
            Err(Error::bad_input(format!(
                "the table exists, and has another {name:?}, or none; ALTER TABLE … SET changes a property"
            )))
        })
    }

    /// Likewise for a guard.
    pub fn check_guards(&self, state: &TableState) -> Result<()> {
        self.properties.keys().try_for_each(|name| check_property_name(name))?;
        let problem = match state.branch(MAIN) {
            None => return Ok(()),
            _ if self.append_only && !state.settings().append_only => {
                "isn't append-only, which is fixed when a table is made"
            }
            _ if self.retention_seconds > state.retention_seconds() => {
                "has a lower minimum retention; raise that first"
            }
            _ => return Ok(()),
        };
        Err(Error::bad_input(format!("the table exists, and {problem}")))
    }
}
