//! Decodes the filters that the DataFusion package sends with a scan.
//!
//! Its own codec would do that, but only while its `SessionContext` is alive, and a DataFrame
//! often outlives that.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, not_impl_err};
use datafusion::error::Result;
use datafusion::execution::{TaskContext, TaskContextProvider};
use datafusion::logical_expr::{Extension, LogicalPlan, ScalarUDF, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use datafusion_ffi::proto::logical_extension_codec::FFI_LogicalExtensionCodec;
use datafusion_proto::logical_plan::LogicalExtensionCodec;

pub fn codec() -> FFI_LogicalExtensionCodec {
    static FUNCTIONS: LazyLock<Arc<SessionContext>> = LazyLock::new(Arc::default);
    let functions: Arc<dyn TaskContextProvider> = FUNCTIONS.clone();
    FFI_LogicalExtensionCodec::new(Arc::new(Filters), None, &functions)
}

#[derive(Debug)]
struct Filters;

fn only_filters<T>() -> Result<T> {
    not_impl_err!("only filters can be sent to a ledger table")
}

impl LogicalExtensionCodec for Filters {
    /// A function that only the host has. No data is skipped by it, so it needs no body.
    fn try_decode_udf(&self, name: &str, _: &[u8]) -> Result<Arc<ScalarUDF>> {
        let never = Arc::new(|_: &_| only_filters());
        Ok(Arc::new(create_udf(name, Vec::new(), DataType::Null, Volatility::Volatile, never)))
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        only_filters()
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
        only_filters()
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        only_filters()
    }

    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        only_filters()
    }
}
