//! `CREATE EXTERNAL TABLE … STORED AS LEDGERLAKE`.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::Constraint;
use datafusion::logical_expr::CreateExternalTable;
use ledgerlake_core::schema::are_alike;

use super::{SessionOptions, TableOptions};
use crate::context::SETTINGS;
use crate::engine::forward_async;
use crate::error::{Error, Result};
use crate::properties::KNOWN;
use crate::store::Location;
use crate::table::TableBuilder;

/// Opens or makes a table for `CREATE EXTERNAL TABLE … STORED AS LEDGERLAKE`.
///
/// The table works within the session's [resources](TableBuilder::runtime_env).
/// [`SqlSession`](crate::SqlSession) installs one. For a stock context, or with options:
///
/// ```
/// use std::sync::Arc;
/// use ledgerlake::datafusion::execution::SessionStateBuilder;
/// use ledgerlake::{TableFactory, Verify};
///
/// let factory = TableFactory::default().with_options(|_, table| table.verification(Verify::OnRead));
/// let state = SessionStateBuilder::new_with_default_features()
///     .with_table_factory(TableFactory::FILE_TYPE.into(), Arc::new(factory))
///     .build();
/// ```
#[derive(Clone, Default)]
pub struct TableFactory {
    options: Option<Arc<TableOptions>>,
}

/// What comes before a property's name in `OPTIONS`.
pub const PROPERTY: &str = "property.";

/// What a statement's `OPTIONS` ask for.
struct ExternalOptions<'a> {
    builder: TableBuilder,
    branch: Option<&'a str>,
    reloads: bool,
}

impl TableFactory {
    /// What follows `STORED AS`.
    pub const FILE_TYPE: &str = "LEDGERLAKE";

    /// Gives each table options, by its name. Its statement's `OPTIONS` come on top.
    #[must_use]
    pub fn with_options(
        self,
        options: impl Fn(&str, TableBuilder) -> TableBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { options: Some(Arc::new(options)) }
    }

    fn read<'a>(
        &self,
        session: &dyn Session,
        command: &'a CreateExternalTable,
    ) -> Result<ExternalOptions<'a>> {
        let unsupported = [
            ("PARTITIONED BY", !command.table_partition_cols.is_empty()),
            ("WITH ORDER", !command.order_exprs.is_empty()),
            ("UNBOUNDED", command.unbounded),
            ("UNIQUE", command.constraints.iter().any(|it| matches!(it, Constraint::Unique(_)))),
            ("DEFAULT", !command.column_defaults.is_empty()),
            ("more than one location", command.locations.len() != 1),
        ];
        if let Some((what, _)) = unsupported.iter().find(|(_, given)| *given) {
            return Err(Error::bad_input(format!("a ledger table can't have {what}")));
        }
        let location = Location::from(&command.locations[0]);
        let mut builder = TableBuilder::from(&location).runtime_env(session.runtime_env().clone());
        if let Some(options) = &self.options {
            builder = options(command.name.table(), builder);
        }
        for constraint in command.constraints.iter() {
            let (Constraint::PrimaryKey(key) | Constraint::Unique(key)) = constraint;
            builder = builder.primary_key(key.iter().map(|&at| command.schema.field(at).name()));
        }
        let (mut branch, mut reloads) = (None, false);
        for (key, value) in &command.options {
            let key = key.strip_prefix("format.").unwrap_or(key);
            // No message quotes the value, which may be a secret.
            let wrong = |wanted| Error::bad_input(format!("the option {key} takes {wanted}"));
            let flag = || value.parse::<bool>().map_err(|_| wrong("true or false"));
            match key {
                "verify" => builder = builder.verification(value.parse()?),
                _ if SETTINGS.contains(&key) || KNOWN.contains(&key) => {
                    builder = builder.setting_or_property(key, value)?
                }
                "branch" => branch = Some(&value[..]),
                "reload" => reloads = flag()?,
                _ if key.starts_with(PROPERTY) => {
                    builder = builder.property(&key[PROPERTY.len()..], value)
                }
                // DataFusion's own tables spell these as `aws.region`.
                _ if location.is_in_cloud() => {
                    let name = key.replace("gcp.", "google_").replace('.', "_");
                    builder = builder.storage_option(name, value);
                }
                _ => {
                    return Err(Error::bad_input(format!(
                        "the option {key} is unknown; there are verify, bounds, append_only, \
                         min_retention, branch, reload, primary_key, cluster_by, edits, require, \
                         property.NAME, and a cloud's storage options"
                    )));
                }
            }
        }
        Ok(ExternalOptions { builder, branch, reloads })
    }

    async fn provider(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let ExternalOptions { builder, branch, reloads } = self.read(session, command)?;
        let columns = command.schema.as_arrow();
        let mut table = if columns.fields().is_empty() {
            builder.clone().open().await?
        } else {
            builder.clone().open_or_new().await?
        };
        if table.head().is_none() && branch.is_none() {
            // The notes are for this statement alone, so the table is opened again without them.
            let notes = SessionOptions::of(session.config_options());
            let noted = builder.clone().with_info(|info| notes.note(info))?;
            noted.create(columns).await?;
            table = builder.open().await?;
        }
        let table = branch.map_or(table.clone(), |branch| table.on_branch(branch));
        check_columns(columns, table.context.latest()?.schema.declared())?;
        if reloads { table.reloading_provider() } else { table.provider() }
    }
}

impl fmt::Debug for TableFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableFactory").finish_non_exhaustive()
    }
}

impl TableProviderFactory for TableFactory {
    forward_async!(TableFactory, create => provider<'a, 'b>(
        session: &'a dyn Session, command: &'b CreateExternalTable
    ) -> Arc<dyn TableProvider>);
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
