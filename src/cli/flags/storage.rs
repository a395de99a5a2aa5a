//! The flags that say how to reach a table's store.

use std::ffi::OsStr;
use std::time::Duration;

use clap::builder::TypedValueParser;
use ledgerlake::{AppendableTable, Location, TableBuilder};

use super::units::parse_age;

#[derive(Clone, clap::Args)]
pub struct StorageOptions {
    /// An option for S3, GCS or Azure, such as endpoint=http://localhost:9000; may be repeated
    #[arg(long = "storage-option", value_name = "KEY=VALUE", value_parser = UnquotedPair)]
    pub options: Vec<(String, String)>,
}

#[derive(Clone, clap::Args)]
pub struct Storage {
    #[command(flatten)]
    given: StorageOptions,
    /// Refuse to write if this machine's clock is further from the store's [default: 5m]
    #[arg(long, value_name = "AGE", value_parser = parse_age, hide_short_help = true)]
    max_clock_skew: Option<Duration>,
}

impl Storage {
    pub fn location(&self, table: &str) -> Location {
        self.given
            .options
            .iter()
            .fold(table.into(), |location, (name, value)| location.with_storage_option(name, value))
    }

    /// A second place beside `table`, which has its `own` options if any are given.
    pub fn other(&self, table: &str, place: &str, own: Vec<(String, String)>) -> Location {
        let is_shared = own.is_empty() && (place.contains("://") || !table.contains("://"));
        let options = if is_shared { self.given.options.clone() } else { own };
        options
            .into_iter()
            .fold(place.into(), |it: Location, (name, value)| it.with_storage_option(name, value))
    }

    pub fn builder(&self, table: &str) -> TableBuilder {
        self.apply(AppendableTable::builder(table))
    }

    pub fn apply(&self, table: TableBuilder) -> TableBuilder {
        let table = self.max_clock_skew.into_iter().fold(table, TableBuilder::max_clock_skew);
        let options = self.given.options.iter();
        options.fold(table, |table, (name, value)| table.storage_option(name, value))
    }
}

/// Unlike clap's own parsers, it doesn't quote what it refuses, which may be a secret.
#[derive(Clone)]
pub struct UnquotedPair;

impl TypedValueParser for UnquotedPair {
    type Value = (String, String);

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let (name, value) =
            text.to_str().and_then(|text| text.split_once('=')).ok_or_else(|| {
                let kind = clap::error::ErrorKind::ValueValidation;
                clap::Error::raw(kind, "write a storage option as KEY=VALUE\n")
            })?;
        Ok((name.to_owned(), value.to_owned()))
    }
}
