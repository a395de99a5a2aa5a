//! A folder or a prefix of tables, as a schema.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::TableType;
use tokio::sync::OnceCell;

use super::{LiveProvider, TableOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Store;
use crate::table::TableBuilder;

/// Queries that ask for a table at the same time wait for one opening.
type Slot = Arc<OnceCell<Arc<dyn TableProvider>>>;

/// The tables in a folder or under a prefix, as a DataFusion `SchemaProvider`.
///
/// A table has the name of its folder. It is opened when a query first names it, and then stays
/// open until `DROP TABLE`, which deletes nothing.
///
/// ```
/// use std::sync::Arc;
/// use ledgerlake::arrow::array::record_batch;
/// use ledgerlake::datafusion::prelude::SessionContext;
/// use ledgerlake::{AppendableTable, TableDirectory};
/// # use ledgerlake::arrow::{array as arrow_array, datatypes as arrow_schema};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let scratch = tempfile::tempdir()?;
/// # let warehouse = scratch.path();
/// let trades = AppendableTable::builder(warehouse.join("trades")).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
///
/// let context = SessionContext::new();
/// let catalog = context.catalog("datafusion").expect("the default catalog");
/// catalog.register_schema("lake", Arc::new(TableDirectory::open(warehouse).await?))?;
/// assert_eq!(context.table("lake.trades").await?.count().await?, 2);
/// # Ok(()) }
/// ```
pub struct TableDirectory {
    store: Store,
    template: TableBuilder,
    options: Box<TableOptions>,
    reloads: bool,
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    listed: BTreeSet<String>,
    slots: HashMap<String, Slot>,
}

impl TableDirectory {
    /// Lists the tables in a place, and opens none. Give a location, or a
    /// [`TableBuilder`] whose options each table then gets.
    pub async fn open(parent: impl Into<TableBuilder>) -> Result<Self> {
        let template = parent.into();
        if template.is_anchored() {
            return Err(Error::bad_input(
                "an anchor or a pin is for one table; give it in with_options",
            ));
        }
        let directory = Self {
            store: template.connect().await?,
            template,
            options: Box::new(|_, table| table),
            reloads: false,
            tables: Mutex::default(),
        };
        directory.relist().await.map(|()| directory)
    }

    /// Gives a table options of its own, such as its pin, by its name.
    #[must_use]
    pub fn with_options(
        self,
        options: impl Fn(&str, TableBuilder) -> TableBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { options: Box::new(options), ..self }
    }

    /// Whether each table is [reloaded](crate::AppendableTable::reloading_provider) before each query.
    #[must_use]
    pub fn with_reloading(self, reloads: bool) -> Self {
        Self { reloads, ..self }
    }

    /// Lists the tables again, for `SHOW TABLES`. A query finds a new table without that.
    ///
    /// ```
    /// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
    /// # use ledgerlake::arrow::datatypes as arrow_schema;
    /// use ledgerlake::datafusion::catalog::SchemaProvider;
    /// use ledgerlake::{AppendableTable, TableDirectory};
    ///
    /// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
    /// # let scratch = tempfile::tempdir()?;
    /// # let warehouse = scratch.path();
    /// let lake = TableDirectory::open(warehouse).await?.with_reloading(true);
    /// let trades = AppendableTable::builder(warehouse.join("trades")).open_or_new().await?;
    /// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
    ///
    /// assert!(lake.table_names().is_empty());
    /// lake.relist().await?;
    /// assert_eq!(lake.table_names(), ["trades"]);
    /// # Ok(()) }
    /// ```
    pub async fn relist(&self) -> Result<()> {
        let listed = self.store.list_tables().await?;
        self.tables().listed = listed.into_iter().collect();
        Ok(())
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn open_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let store = self.store.child(name);
        let store = store.ok_or_else(|| Error::new(ErrorKind::NoSuchTable, name))?;
        let table = (self.options)(name, self.template.in_store(store)).open().await?;
        Ok(Arc::new(LiveProvider::new(table, self.reloads)?))
    }

    fn slot(&self, name: &str) -> Slot {
        let slots = &mut self.tables().slots;
        if !slots.contains_key(name) {
            // Names that were asked for in vain mustn't pile up.
            slots.retain(|_, slot| slot.initialized() || Arc::strong_count(slot) > 1);
        }
        slots.entry(name.to_owned()).or_default().clone()
    }
}

#[async_trait]
impl SchemaProvider for TableDirectory {
    fn table_names(&self) -> Vec<String> {
        let tables = self.tables();
        let open = tables.slots.iter().filter(|(_, slot)| slot.initialized()).map(|(name, _)| name);
        let names: BTreeSet<_> = tables.listed.iter().chain(open).collect();
        names.into_iter().cloned().collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        let tables = self.tables();
        tables.listed.contains(name)
            || tables.slots.get(name).is_some_and(|slot| slot.initialized())
    }

    async fn table_type(&self, name: &str) -> EngineResult<Option<TableType>> {
        let exists = self.table_exist(name) || self.table(name).await?.is_some();
        Ok(exists.then_some(TableType::Base))
    }

    async fn table(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        match self.slot(name).get_or_try_init(|| self.open_table(name)).await {
            Ok(table) => Ok(Some(table.clone())),
            Err(error) if error.kind() == ErrorKind::NoSuchTable => Ok(None),
            Err(error) => Err(error.within(format_args!("table {name:?}")).into()),
        }
    }

    /// This is how `CREATE EXTERNAL TABLE` ends.
    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        let problem = if !table.is::<LiveProvider>() {
            "holds only ledger tables; make views and other tables in another schema"
        } else if self.table_exist(&name) {
            "has a table of that name already"
        } else {
            self.tables().slots.insert(name, Arc::new(table.into()));
            return Ok(None);
        };
        Err(Error::bad_input(format!("can't add {name:?}: {} {problem}", self.store)).into())
    }

    fn deregister_table(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        let mut tables = self.tables();
        tables.listed.remove(name);
        Ok(tables.slots.remove(name).and_then(|slot| slot.get().cloned()))
    }
}

impl fmt::Debug for TableDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableDirectory").field("store", &self.store).finish_non_exhaustive()
    }
}
