//! `CREATE EXTERNAL TABLE … STORED AS LEDGERLAKE`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::logical_expr::CreateExternalTable;

use super::Notes;
use crate::error::{Error, Result};
use crate::forward::forward_async;
use crate::history::Point;
use crate::ledger::{PublicKey, SigningKey};
use crate::store::Location;
use crate::table::{AppendableTable, TableBuilder, Verify};

/// Opens or makes a table for `CREATE EXTERNAL TABLE … STORED AS LEDGERLAKE`.
///
/// The table works within the session's [resources](TableBuilder::runtime_env).
/// [`SqlSession`](crate::SqlSession) installs one. For a stock context:
///
/// ```
/// use std::sync::Arc;
/// use ledgerlake::TableFactory;
/// use ledgerlake::datafusion::execution::SessionStateBuilder;
///
/// let state = SessionStateBuilder::new_with_default_features()
///     .with_table_factory(TableFactory::FILE_TYPE.into(), Arc::new(TableFactory::default()))
///     .build();
/// ```
#[derive(Clone, Default)]
pub struct TableFactory {
    level: Verify,
    storage_options: Vec<(String, String)>,
    max_clock_skew: Option<Duration>,
    trusted: Vec<PublicKey>,
    key: Option<SigningKey>,
}

impl TableFactory {
    /// What follows `STORED AS`.
    pub const FILE_TYPE: &str = "LEDGERLAKE";

    /// A factory whose tables have this level, unless their `OPTIONS` give another.
    pub fn new(level: Verify) -> Self {
        Self { level, ..Self::default() }
    }

    /// See [`TableBuilder::max_clock_skew`].
    #[must_use]
    pub fn with_max_clock_skew(self, skew: Duration) -> Self {
        Self { max_clock_skew: Some(skew), ..self }
    }

    /// See [`TableBuilder::trust_key`].
    #[must_use]
    pub fn with_trust_key(mut self, key: PublicKey) -> Self {
        self.trusted.push(key);
        self
    }

    /// See [`TableBuilder::sign_key`].
    #[must_use]
    pub fn with_sign_key(self, key: SigningKey) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Gives each table this [option](Location::with_option), unless its `OPTIONS` give another value.
    #[must_use]
    pub fn with_storage_option(
        mut self,
        name: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.storage_options.push((name.into(), value.into()));
        self
    }

    async fn provider(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let unsupported = [
            ("PARTITIONED BY", !command.table_partition_cols.is_empty()),
            ("WITH ORDER", !command.order_exprs.is_empty()),
            ("UNBOUNDED", command.unbounded),
            ("a key", !command.constraints.is_empty()),
            ("DEFAULT", !command.column_defaults.is_empty()),
            ("more than one location", command.locations.len() != 1),
        ];
        if let Some((what, _)) = unsupported.iter().find(|(_, given)| *given) {
            return Err(Error::bad_input(format!("a ledger table can't have {what}")));
        }
        let mut location = Location::from(&command.locations[0]);
        for (name, value) in &self.storage_options {
            location = location.with_option(name, value);
        }
        let (mut level, mut bounds, mut branch, mut reloads) = (self.level, None, None, false);
        let (mut append_only, mut retention) = (false, 0);
        for (key, value) in &command.options {
            match (key.strip_prefix("format.").unwrap_or(key), &value[..]) {
                ("verify", given) => level = given.parse()?,
                ("bounds", "none") => bounds = Some(Vec::new()),
                ("bounds", columns) => bounds = Some(columns.split(',').map(str::trim).collect()),
                ("branch", name) => branch = Some(name),
                ("reload", "true" | "false") => reloads = value == "true",
                ("append_only", "true" | "false") => append_only = value == "true",
                ("min_retention_days", days) if days.parse::<u32>().is_ok() => {
                    retention = days.parse::<u64>().unwrap_or_default() * 86_400
                }
                // DataFusion's own tables spell these as `aws.region`.
                (key, _)
                    if !["reload", "append_only", "min_retention_days"].contains(&key)
                        && location.is_in_cloud() =>
                {
                    location = location
                        .with_option(key.replace("gcp.", "google_").replace('.', "_"), value);
                }
                // The value may be a secret.
                (key, _) => {
                    return Err(Error::bad_input(format!(
                        "the option {key} is unknown, or has a wrong value; there are verify, \
                         bounds, branch, reload and append_only (true or false), min_retention_days, \
                         and a cloud's storage options"
                    )));
                }
            }
        }
        let builder = AppendableTable::builder(location)
            .verification(level)
            .runtime_env(session.runtime_env().clone());
        let builder =
            builder.append_only(append_only).min_retention(Duration::from_secs(retention));
        let builder = self.max_clock_skew.into_iter().fold(builder, TableBuilder::max_clock_skew);
        let builder = self.trusted.iter().cloned().fold(builder, TableBuilder::trust_key);
        let builder = self.key.iter().cloned().fold(builder, TableBuilder::sign_key);
        let builder = bounds.into_iter().fold(builder, TableBuilder::bounds);
        let columns = command.schema.as_arrow();
        let mut table = if columns.fields().is_empty() {
            builder.clone().open().await?
        } else {
            builder.clone().open_or_new().await?
        };
        if table.head().is_none() && branch.is_none() {
            // The notes are for this statement alone, so the table is opened again without them.
            let noted = Notes::of(session.config_options()).apply(
                builder.clone(),
                |to, text| to.message(text),
                |to, text| to.author(text),
            );
            noted.create(columns).await?;
            table = builder.open().await?;
        }
        let table = branch.map_or(table.clone(), |branch| table.on_branch(branch));
        check_columns(columns, &*table.schema(Point::Latest)?)?;
        if reloads { table.reloading_provider() } else { table.provider() }
    }
}

/// It leaves out the storage options, which may be secrets.
impl fmt::Debug for TableFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableFactory").field("level", &self.level).finish_non_exhaustive()
    }
}

impl TableProviderFactory for TableFactory {
    forward_async!(TableFactory, create => provider<'a, 'b>(
        session: &'a dyn Session, command: &'b CreateExternalTable
    ) -> Arc<dyn TableProvider>);
}

fn are_alike(given: &[FieldRef], found: &[FieldRef]) -> bool {
    // Where NOT NULL isn't said, it isn't denied: SQL can't say it of a struct's field.
    let alike = |(a, b): (&FieldRef, &FieldRef)| {
        a.name() == b.name()
            && (a.is_nullable() || !b.is_nullable())
            && is_alike(a.data_type(), b.data_type())
    };
    given.len() == found.len() && given.iter().zip(found).all(alike)
}

fn is_alike(given: &DataType, found: &DataType) -> bool {
    match (given, found) {
        (DataType::Struct(given), DataType::Struct(found)) => are_alike(given, found),
        (DataType::List(given), DataType::List(found)) => {
            is_alike(given.data_type(), found.data_type())
        }
        // SQL has one name for Arrow's several kinds of text.
        _ => given.equals_datatype(found) || (given.is_string() && found.is_string()),
    }
}

/// Columns that are given for an existing table must be its own.
fn check_columns(given: &Schema, found: &Schema) -> Result<()> {
    if given.fields().is_empty() || are_alike(given.fields(), found.fields()) {
        return Ok(());
    }
    let spell = |fields: &Fields| {
        fields
            .iter()
            .map(|field| {
                format!(
                    "{} {}{}",
                    field.name(),
                    field.data_type(),
                    if field.is_nullable() { "" } else { " NOT NULL" }
                )
            })
            .collect::<Vec<_>>()
            .join(", ")
    };
    Err(Error::bad_input(format!(
        "the table exists, with other columns: {}; leave the columns out to open it",
        spell(found.fields())
    )))
}
