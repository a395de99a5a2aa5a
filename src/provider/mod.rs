//! The table as a DataFusion `TableProvider`: point → verified ledger → file
//! list → DataFusion's Parquet scan.

mod catalog;
mod changes;
mod dictionary_keys;
mod directory;
mod factory;
mod live;
mod metadata_tables;
mod planned_edit;
mod point;
mod scan_as_of;
mod session_options;
mod sink;
mod versioned;

use std::sync::Arc;

use datafusion::catalog::TableProvider;

pub(crate) use catalog::{Catalog, directory_of};
pub(crate) use changes::ChangesProvider;
pub use directory::TableDirectory;
pub(crate) use factory::PROPERTY;
pub use factory::TableFactory;
pub(crate) use live::{LiveProvider, LiveSource, LiveTable};
pub(crate) use metadata_tables::{MetadataProvider, MetadataTable};
pub(crate) use planned_edit::{MergeSource, PlannedEdit};
pub(crate) use point::PointProvider;
pub use scan_as_of::{ScanOptions, ScanStream};
pub(crate) use session_options::SessionOptions;
pub(crate) use sink::{TableSink, WriteKind};
pub use versioned::VersionedNames;
pub(crate) use versioned::versioned_name;

use crate::error::Result;
use crate::log::Point;
use crate::read::PinnedSnapshot;
use crate::table::{AppendableTable, TableBuilder};

/// An embedder's options for a table, by its name.
type TableOptions = dyn Fn(&str, TableBuilder) -> TableBuilder + Send + Sync;

impl AppendableTable {
    /// The table for a `SessionContext`. Each query reads the newest state that
    /// this handle has seen, and `INSERT INTO` and `INSERT OVERWRITE` commit. `DELETE`, `UPDATE` and
    /// `MERGE` need a [`SqlSession`](crate::SqlSession).
    ///
    /// ```
    /// use ledgerlake::arrow::datatypes::{DataType, Field, Schema};
    /// use ledgerlake::datafusion::prelude::SessionContext;
    /// use ledgerlake::{AppendableTable, Location};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let schema = Schema::new(vec![Field::new("qty", DataType::Int64, false)]);
    /// let trades = AppendableTable::create(Location::memory(), &schema).await?;
    ///
    /// let context = SessionContext::new();
    /// context.register_table("trades", trades.provider()?)?;
    /// context.register_table("at_first", trades.provider_as_of(0).await?)?;
    /// context.sql("INSERT INTO trades VALUES (100)").await?.collect().await?;
    ///
    /// assert_eq!(context.table("trades").await?.count().await?, 1);
    /// assert_eq!(context.table("at_first").await?.count().await?, 0);
    /// # Ok(()) }
    /// ```
    pub fn provider(&self) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(LiveProvider::new(self.clone(), false)?))
    }

    /// Like [`provider`](Self::provider), but reloads this handle before each
    /// query, for a service that should always see the newest commit.
    ///
    /// A stock `SessionContext` plans a query before the table is asked anything. So
    /// there, the first query after another writer's schema change still has the old
    /// columns, and is refused if one that it reads was dropped or changed its type.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::datafusion::prelude::SessionContext;
    /// use ledgerlake::{AppendableTable, Location};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// let place = Location::memory();
    /// let writer = AppendableTable::builder(&place).open_or_new().await?;
    /// writer.append(record_batch!(("qty", Int64, [50]))?).await?;
    /// let context = SessionContext::new();
    /// context.register_table("trades", AppendableTable::open(&place).await?.reloading_provider()?)?;
    ///
    /// writer.append(record_batch!(("qty", Int64, [70]))?).await?;
    /// assert_eq!(context.table("trades").await?.count().await?, 2);
    ///
    /// let reader = AppendableTable::from_provider(&*context.table_provider("trades").await?);
    /// assert_eq!(reader.map(|reader| reader.location()), Some(writer.location()));
    /// # Ok(()) }
    /// ```
    pub fn reloading_provider(&self) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(LiveProvider::new(self.clone(), true)?))
    }

    /// The handle behind a provider that a catalog gave, if that is from [`provider`](Self::provider)
    /// or [`reloading_provider`](Self::reloading_provider).
    pub fn from_provider(provider: &dyn TableProvider) -> Option<Self> {
        provider.downcast_ref::<LiveProvider>().map(|live| live.live_table().table.clone())
    }

    /// One point of the table, fixed and read-only, for a `SessionContext`.
    ///
    /// A point that is reclaimed, or at [`Verify::Full`](crate::Verify::Full)
    /// damaged, is refused here already, because some queries never scan.
    pub async fn provider_as_of(&self, point: impl Into<Point>) -> Result<Arc<dyn TableProvider>> {
        let pinned = PinnedSnapshot::at(&self.context, point.into()).await?;
        pinned.check().await?;
        Ok(Arc::new(PointProvider::new(pinned)))
    }
}
