//! What a Ballista scheduler and its executors need in order to run our scans.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use ballista_core::serde::{BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec};
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, plan_err};
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{
    AggregateUDF, Extension, HigherOrderUDF, LogicalPlan, ScalarUDF, WindowUDF,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};

use super::remote_table::RemoteTable;
use super::stores::Stores;
use super::{partitioned_scan, single_attempt, task, wire};
use crate::provider::{LiveSource, PointProvider};

/// Carries scans from a client to a Ballista scheduler. All else goes to the codec inside it,
/// which by default is Ballista's.
///
/// ```
/// use std::sync::Arc;
/// use ballista_scheduler::config::SchedulerConfig;
/// use ledgerlake::{ClusterLogicalCodec, ClusterPhysicalCodec};
///
/// let config = SchedulerConfig {
///     override_logical_codec: Some(Arc::new(ClusterLogicalCodec::default())),
///     override_physical_codec: Some(Arc::new(ClusterPhysicalCodec::default())),
///     ..SchedulerConfig::default()
/// };
/// ```
#[derive(Clone, Debug)]
pub struct ClusterLogicalCodec {
    inner: Arc<dyn LogicalExtensionCodec>,
}

/// Carries scans from a Ballista scheduler to its executors, and there makes each a verified
/// one. An executor without it refuses the task. All else goes to the codec inside it, which by
/// default is Ballista's.
///
/// An executor reaches a table through the store that its runtime has for the URL, or else
/// through a client made from its environment and these options.
///
/// ```
/// use std::sync::Arc;
/// use ballista_executor::executor_process::ExecutorProcessConfig;
/// use ledgerlake::ClusterPhysicalCodec;
///
/// let codec = ClusterPhysicalCodec::default().with_storage_option("region", "eu-west-1");
/// let config = ExecutorProcessConfig {
///     override_physical_codec: Some(Arc::new(codec)),
///     ..ExecutorProcessConfig::default()
/// };
/// ```
#[derive(Clone, Debug)]
pub struct ClusterPhysicalCodec {
    inner: Arc<dyn PhysicalExtensionCodec>,
    stores: Stores,
}

impl ClusterLogicalCodec {
    /// Around a codec of your own, which must know Ballista's nodes too.
    ///
    /// ```
    /// # use ballista_core::serde::BallistaLogicalExtensionCodec as MyCodec;
    /// let codec = ledgerlake::ClusterLogicalCodec::around(std::sync::Arc::new(MyCodec::default()));
    /// ```
    pub fn around(inner: Arc<dyn LogicalExtensionCodec>) -> Self {
        Self { inner }
    }
}

impl ClusterPhysicalCodec {
    /// Around a codec of your own, which must know Ballista's nodes too.
    ///
    /// ```
    /// # use ballista_core::serde::BallistaPhysicalExtensionCodec as MyCodec;
    /// let codec = ledgerlake::ClusterPhysicalCodec::around(std::sync::Arc::new(MyCodec::default()));
    /// ```
    pub fn around(inner: Arc<dyn PhysicalExtensionCodec>) -> Self {
        Self { inner, stores: Stores::with_options(Vec::new()) }
    }

    /// As [`Location::with_storage_option`](crate::Location::with_storage_option), for every table.
    #[must_use]
    pub fn with_storage_option(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let mut options = self.stores.options;
        options.push((name.into(), value.into()));
        Self { inner: self.inner, stores: Stores::with_options(options) }
    }
}

impl Default for ClusterLogicalCodec {
    fn default() -> Self {
        Self::around(Arc::new(BallistaLogicalExtensionCodec::default()))
    }
}

impl Default for ClusterPhysicalCodec {
    fn default() -> Self {
        Self::around(Arc::new(BallistaPhysicalExtensionCodec::default()))
    }
}

macro_rules! left_to_inner {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($argument: $type),*) -> Result<$result> {
            self.inner.$name($($argument),*)
        })*
    };
}

macro_rules! functions_left_to_inner {
    () => {
        fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
            crate::engine::functions()
                .find(|function| function.name() == name)
                .map_or_else(|| self.inner.try_decode_udf(name, bytes), Ok)
        }

        fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
            crate::engine::aggregate_named(name)
                .map_or_else(|| self.inner.try_decode_udaf(name, bytes), Ok)
        }

        left_to_inner! {
            try_encode_udf(function: &ScalarUDF, bytes: &mut Vec<u8>) -> ();
            try_encode_udaf(function: &AggregateUDF, bytes: &mut Vec<u8>) -> ();
            try_decode_udwf(name: &str, bytes: &[u8]) -> Arc<WindowUDF>;
            try_encode_udwf(function: &WindowUDF, bytes: &mut Vec<u8>) -> ();
            try_decode_higher_order_function(name: &str, bytes: &[u8]) -> Arc<HigherOrderUDF>;
            try_encode_higher_order_function(function: &HigherOrderUDF, bytes: &mut Vec<u8>) -> ();
        }
    };
}

impl LogicalExtensionCodec for ClusterLogicalCodec {
    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        table: Arc<dyn TableProvider>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        // A codec can neither see a scan's filters nor wait for its checks.
        if table.is::<PointProvider>() || table.is::<LiveSource>() {
            return plan_err!("query a ledger table on a cluster through SqlSession::with_cluster");
        }
        match table.downcast_ref::<RemoteTable>() {
            Some(remote) => wire::write(&remote.sent, bytes),
            None => self.inner.try_encode_table_provider(name, table, bytes)?,
        }
        Ok(())
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        name: &TableReference,
        schema: SchemaRef,
        context: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        match wire::read(bytes)? {
            Some(sent) => Ok(Arc::new(RemoteTable::new(sent)?)),
            None => self.inner.try_decode_table_provider(bytes, name, schema, context),
        }
    }

    functions_left_to_inner!();
    left_to_inner! {
        try_decode(bytes: &[u8], inputs: &[LogicalPlan], context: &TaskContext) -> Extension;
        try_encode(node: &Extension, bytes: &mut Vec<u8>) -> ();
        try_decode_file_format(bytes: &[u8], context: &TaskContext) -> Arc<dyn FileFormatFactory>;
        try_encode_file_format(bytes: &mut Vec<u8>, format: Arc<dyn FileFormatFactory>) -> ();
    }
}

/// Ballista reads the keys of a shuffle without asking our codec for the functions in them.
fn with_our_functions(context: &TaskContext) -> TaskContext {
    let mut functions = context.scalar_functions().clone();
    functions.extend(crate::engine::functions().map(|ours| (ours.name().to_owned(), ours)));
    TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone(),
        functions,
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        context.runtime_env(),
    )
}

impl PhysicalExtensionCodec for ClusterPhysicalCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        match partitioned_scan::task_scan_of(&*node, |expr| {
            converter.physical_expr_to_proto(expr, self)
        })? {
            Some(share) => wire::write(&share, bytes),
            None => self.inner.try_encode(node, bytes, converter)?,
        }
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(share) = wire::read(bytes)? else {
            let context = with_our_functions(context);
            return self
                .inner
                .try_decode(bytes, inputs, &context, converter)
                .map(single_attempt::guard);
        };
        let context = PhysicalPlanDecodeContext::new(context, self);
        task::plan(share, self.stores.clone(), |expr, schema| {
            converter.proto_to_physical_expr(expr, schema, &context)
        })
    }

    functions_left_to_inner!();
    left_to_inner! {
        try_decode_expr(bytes: &[u8], inputs: &[Arc<dyn PhysicalExpr>], context: &PhysicalExprDecodeCtx<'_>)
            -> Arc<dyn PhysicalExpr>;
        try_encode_expr(expr: &Arc<dyn PhysicalExpr>, bytes: &mut Vec<u8>, context: &PhysicalExprEncodeCtx<'_>)
            -> ();
    }
}
