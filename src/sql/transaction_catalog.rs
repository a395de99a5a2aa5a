//! A session's catalogs as its open transaction sees them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, SchemaProvider, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;

use super::transaction::OpenTransaction;
use crate::engine::{forward_async, rebuilt};
use crate::provider::LiveProvider;

/// The state for one statement of the transaction.
pub fn within(mut state: SessionState, transaction: Arc<OpenTransaction>) -> SessionState {
    state.config_mut().set_extension(transaction.clone());
    let catalogs = Arc::new(Within(state.catalog_list().clone(), transaction));
    rebuilt(state, |builder| builder.with_catalog_list(catalogs))
}

#[derive(Debug)]
struct Within<T: ?Sized>(Arc<T>, Arc<OpenTransaction>);

impl CatalogProviderList for Within<dyn CatalogProviderList> {
    fn register_catalog(
        &self,
        name: String,
        catalog: Arc<dyn CatalogProvider>,
    ) -> Option<Arc<dyn CatalogProvider>> {
        self.0.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        self.0.catalog_names()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        Some(Arc::new(Within(self.0.catalog(name)?, self.1.clone())))
    }
}

impl CatalogProvider for Within<dyn CatalogProvider> {
    fn schema_names(&self) -> Vec<String> {
        self.0.schema_names()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Within(self.0.schema(name)?, self.1.clone())))
    }
}

impl Within<dyn SchemaProvider> {
    async fn find(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        let found = self.0.table(name).await?;
        let Some(live) = found.as_ref().and_then(|it| it.downcast_ref::<LiveProvider>()) else {
            return Ok(found);
        };
        live.live_table().reload_if_asked().await?;
        Ok(Some(self.1.join(live.live_table())?))
    }
}

#[async_trait]
impl SchemaProvider for Within<dyn SchemaProvider> {
    forward_async!(Within<dyn SchemaProvider>, table => find<'a>(name: &'a str) -> Option<Arc<dyn TableProvider>>);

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
}
