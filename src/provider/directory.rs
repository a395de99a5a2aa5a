//! A folder or a prefix of tables, as a schema.

use std::collections::{BTreeSet, HashMap};
use std::error::Error as _;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::TableType;
use ledgerlake_core::event::MAIN;
use tokio::sync::OnceCell;

use super::{LiveProvider, TableOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::log::{event_path, list_tables};
use crate::store::Store;
use crate::table::TableBuilder;

/// Queries that ask for a table at the same time wait for one opening.
type Slot = Arc<OnceCell<Arc<dyn TableProvider>>>;

/// The tables in a folder or under a prefix, as a DataFusion `SchemaProvider`.
///
/// A table has the name of its folder. It is opened when a query first names it, and then stays
/// open until `DROP TABLE`, which deletes nothing. In a [`SqlSession`](crate::SqlSession),
/// `CREATE TABLE` makes a table here.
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
    branch: String,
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
        let directory = Self::unlisted(parent.into()).await?;
        directory.relist().await.map(|()| directory)
    }

    /// Like [`open`](Self::open), but a folder that doesn't exist is made with its first table.
    ///
    /// [`SqlSession::with_catalog`](crate::SqlSession::with_catalog) has an example.
    pub async fn open_or_new(parent: impl Into<TableBuilder>) -> Result<Self> {
        let directory = Self::unlisted(parent.into()).await?;
        let is_missing = |error: &Error| {
            let cause = error.source().and_then(|cause| cause.downcast_ref());
            matches!(cause, Some(object_store::Error::NotFound { .. }))
        };
        match directory.relist().await {
            Err(error) if !is_missing(&error) => Err(error),
            _ => Ok(directory),
        }
    }

    async fn unlisted(template: TableBuilder) -> Result<Self> {
        if template.is_anchored() {
            return Err(Error::bad_input(
                "an anchor or a pin is for one table; give it in with_options",
            ));
        }
        let store = template.connect().await?;
        if matches!(store.head(&event_path(0)).await, Ok(Some(_))) {
            return Err(Error::bad_input(format!(
                "{store} is a table itself; give the folder that holds the tables"
            )));
        }
        Ok(Self {
            store,
            template,
            options: Box::new(|_, table| table),
            reloads: false,
            branch: MAIN.to_owned(),
            tables: Mutex::default(),
        })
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

    /// Reads and writes this branch of each table.
    ///
    /// [`SqlSession::with_catalog`](crate::SqlSession::with_catalog) has an example.
    #[must_use]
    pub fn on_branch(self, branch: &str) -> Self {
        Self { branch: branch.to_owned(), ..self }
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
        let listed = list_tables(&self.store).await?;
        self.tables().listed = listed.into_iter().collect();
        Ok(())
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn open_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let builder = self.builder(name).ok_or_else(|| Error::new(ErrorKind::NoSuchTable, name))?;
        let table = builder.open().await?.on_branch(&self.branch);
        Ok(Arc::new(LiveProvider::new(table, self.reloads)?))
    }

    fn builder(&self, name: &str) -> Option<TableBuilder> {
        Some((self.options)(name, self.template.in_store(self.store.child(name)?)))
    }

    /// Has `make` make a table, given its options.
    pub(crate) async fn create<F: Future<Output = Result<()>>>(
        &self,
        name: &str,
        make: impl FnOnce(TableBuilder) -> F,
    ) -> Result<()> {
        if self.branch != MAIN {
            let branch = &self.branch;
            return Err(Error::bad_input(format!("a table is made on {MAIN}, not on {branch:?}")));
        }
        let unfit = || Error::bad_input(format!("{name:?} can't be the name of a table's folder"));
        make(self.builder(name).ok_or_else(unfit)?).await?;
        self.tables().listed.insert(name.to_owned());
        Ok(())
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
