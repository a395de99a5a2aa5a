//! Names such as `trades@3`, by which a stock `SessionContext` reaches the past.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::SecondsFormat;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::TableType;

use super::LiveProvider;
use crate::engine::forward_async;
use crate::error::{Error, Result};
use crate::log::Point;
use crate::read::PinnedSnapshot;

/// Adds versioned names to the ledger tables of any `SchemaProvider`.
///
/// They are `"trades@3"` for an event, `"trades@time:2026-03-01T09:30:00Z"`,
/// `"trades@snapshot:9f86d081"`, `"trades@tag:q1-close"` and `"trades@branch:staging"`.
/// Each reads what `AS OF` would, and is refused in the same cases.
///
/// ```
/// use std::sync::Arc;
/// use ledgerlake::arrow::array::record_batch;
/// use ledgerlake::datafusion::catalog::MemorySchemaProvider;
/// use ledgerlake::datafusion::prelude::SessionContext;
/// use ledgerlake::{AppendableTable, Location, VersionedNames};
/// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// let trades = AppendableTable::builder(Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
/// trades.append(record_batch!(("qty", Int64, [70]))?).await?;
///
/// let context = SessionContext::new();
/// let schema = VersionedNames::new(Arc::new(MemorySchemaProvider::new()));
/// let catalog = context.catalog("datafusion").expect("the default catalog");
/// catalog.register_schema("public", Arc::new(schema))?;
/// context.register_table("trades", trades.provider()?)?;
///
/// assert_eq!(context.sql(r#"SELECT * FROM "trades@0""#).await?.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct VersionedNames(pub(super) Arc<dyn SchemaProvider>);

pub fn versioned_name(table: &str, point: &Point) -> String {
    match point {
        Point::Latest => table.to_owned(),
        Point::Event(event) => format!("{table}@{event}"),
        Point::Time(time) => {
            format!("{table}@time:{}", time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
        }
        Point::Snapshot(id) => format!("{table}@snapshot:{id}"),
        Point::Tag(name) => format!("{table}@tag:{name}"),
        Point::Branch(name) => format!("{table}@branch:{name}"),
    }
}

/// The table's name ends at the first `@` that a point follows.
fn split(name: &str) -> Option<(&str, Result<Point>)> {
    name.match_indices('@').find_map(|(at, _)| {
        let text = &name[at + 1..];
        let of = |kind| text.strip_prefix(kind).map(str::to_owned);
        let event = text.parse().ok().filter(|_| !text.starts_with('+')).map(Point::Event);
        let named = event
            .or_else(|| of("snapshot:").map(Point::Snapshot))
            .or_else(|| of("tag:").map(Point::Tag))
            .or_else(|| of("branch:").map(Point::Branch));
        let point = named.map(Ok).or_else(|| of("time:").map(|time| Point::at(&time)))?;
        Some((&name[..at], point))
    })
}

impl VersionedNames {
    /// All else is left to `schema`.
    pub fn new(schema: Arc<dyn SchemaProvider>) -> Self {
        Self(schema)
    }

    async fn find(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        let own = self.0.table(name).await?;
        let Some((bare, point)) = split(name) else {
            return Ok(own);
        };
        let version = match (own, self.0.table(bare).await?) {
            (None, Some(table)) => async { version_of(&*table, point?).await }.await,
            (Some(_), Some(table)) if table.is::<LiveProvider>() => Err(Error::bad_input(format!(
                "that is both a table's name and a point of {bare:?}; rename the table"
            ))),
            (own, _) => return Ok(own),
        };
        Ok(Some(version.map_err(|error| error.within(format_args!("{name:?}")))?))
    }
}

async fn version_of(table: &dyn TableProvider, point: Point) -> Result<Arc<dyn TableProvider>> {
    let live = table.downcast_ref::<LiveProvider>();
    let live_table =
        live.ok_or_else(|| Error::bad_input("only a ledger table has a past"))?.live_table();
    live_table.reload_if_asked().await?;
    match point {
        Point::Branch(branch) => {
            PinnedSnapshot::at(&live_table.table.context, Point::Branch(branch.clone()))
                .await?
                .check()
                .await?;
            Ok(Arc::new(LiveProvider::new(
                live_table.table.on_branch(&branch),
                live_table.reloads,
            )?))
        }
        fixed => live_table.table.provider_as_of(fixed).await,
    }
}

#[async_trait]
impl SchemaProvider for VersionedNames {
    forward_async!(VersionedNames, table => find<'a>(name: &'a str) -> Option<Arc<dyn TableProvider>>);

    fn owner_name(&self) -> Option<&str> {
        self.0.owner_name()
    }

    fn table_names(&self) -> Vec<String> {
        self.0.table_names()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.0.table_exist(name)
    }

    async fn table_type(&self, name: &str) -> EngineResult<Option<TableType>> {
        self.0.table_type(name).await
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        self.0.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        if split(name).is_some() && !self.0.table_exist(name) {
            return Err(
                Error::bad_input(format!("{name:?} is a point, and can't be dropped")).into()
            );
        }
        self.0.deregister_table(name)
    }
}
