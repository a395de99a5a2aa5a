//! A session's own names in front of a directory of tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::TableType;

use super::{TableDirectory, VersionedNames};
use crate::engine::forward_async;
use crate::error::{Error, Result};

/// What is registered goes to `session`, and hides a table of that name in `directory`.
#[derive(Debug)]
pub struct Catalog {
    pub session: Arc<dyn SchemaProvider>,
    pub directory: TableDirectory,
}

/// Where `CREATE TABLE` makes the tables of this schema.
pub fn directory_of(schema: &dyn SchemaProvider) -> Option<&TableDirectory> {
    match schema.downcast_ref::<VersionedNames>() {
        Some(names) => directory_of(&*names.0),
        None => {
            schema.downcast_ref().or(schema.downcast_ref::<Catalog>().map(|own| &own.directory))
        }
    }
}

impl Catalog {
    fn holder(&self, name: &str) -> &dyn SchemaProvider {
        if self.session.table_exist(name) { &*self.session } else { &self.directory }
    }

    async fn find(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        match self.session.table(name).await? {
            None => self.directory.table(name).await,
            own => Ok(own),
        }
    }

    /// Refuses to drop a table of the directory, which the next statement would find again.
    pub fn check_drop(&self, name: &str) -> Result<()> {
        if self.session.table_exist(name) || !self.directory.table_exist(name) {
            return Ok(());
        }
        Err(Error::bad_input(format!(
            "{name} is a ledger table in the catalog, and SQL never deletes a ledger; TRUNCATE \
             takes its rows out, and removing its folder drops it with all its history"
        )))
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    forward_async!(Catalog, table => find<'a>(name: &'a str) -> Option<Arc<dyn TableProvider>>);

    fn table_names(&self) -> Vec<String> {
        let names = [self.session.table_names(), self.directory.table_names()];
        BTreeSet::from_iter(names.concat()).into_iter().collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.holder(name).table_exist(name)
    }

    async fn table_type(&self, name: &str) -> EngineResult<Option<TableType>> {
        self.holder(name).table_type(name).await
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        self.session.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        self.check_drop(name)?;
        self.session.deregister_table(name)
    }
}
