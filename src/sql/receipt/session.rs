//! The session that a receipt's statement runs in. It has the receipt's tables, settings
//! and time, and no others. Recording and reproducing both start from the receipt, so
//! nothing that the receipt lacks can steer the first run.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
};
use datafusion::common::TableReference;
use datafusion::config::ConfigOptions;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};

use super::Receipt;
use super::even_batches::EvenFilters;
use super::single_partition::SequentialUnions;
use crate::error::Result;
use crate::provider::{LiveProvider, SessionOptions};
use crate::table::AppendableTable;

/// Floats are summed in the order that rows arrive, and in the batches that they arrive in.
/// Several partitions, and filters that tighten while a scan runs, would leave both to chance.
const FIXED: [(&str, &str); 6] = [
    ("datafusion.execution.target_partitions", "1"),
    ("datafusion.execution.planning_concurrency", "1"),
    ("datafusion.optimizer.enable_dynamic_filter_pushdown", "false"),
    ("datafusion.optimizer.enable_aggregate_dynamic_filter_pushdown", "false"),
    ("datafusion.optimizer.enable_join_dynamic_filter_pushdown", "false"),
    ("datafusion.optimizer.enable_topk_dynamic_filter_pushdown", "false"),
];

/// An extension's settings are left out, since they may be secrets.
pub fn settings(state: &SessionState) -> BTreeMap<String, String> {
    let mut options = ConfigOptions::clone(state.config_options());
    crate::engine::set_options(&mut options);
    let entries = options.entries().into_iter();
    let own = entries.filter(|entry| entry.key.starts_with("datafusion."));
    let fixed = FIXED.map(|(key, value)| (key.to_owned(), value.to_owned()));
    own.filter_map(|entry| Some((entry.key, entry.value?))).chain(fixed).collect()
}

/// `tables` are in the receipt's order. Functions, rules and the memory pool are `host`'s.
pub fn state(
    host: SessionState,
    receipt: &Receipt,
    tables: &[AppendableTable],
) -> Result<SessionState> {
    let mut options = ConfigOptions::new();
    let recorded = receipt.settings.iter().map(|(key, value)| (&key[..], &value[..]));
    for (key, value) in recorded.chain(FIXED) {
        // Another version may not have it. The result's digest tells whether it mattered.
        if let Err(error) = options.set(key, value) {
            tracing::warn!("the receipt's setting {key} is passed over: {error}");
        }
    }
    options.extensions = host.config_options().extensions.clone();
    // A receipt is for what was on record, so it never stands for what an erasure has left.
    if let Some(own) = options.extensions.get_mut::<SessionOptions>() {
        own.without_erased = false;
    }
    options.catalog.create_default_catalog_and_schema = false;
    let catalogs = catalogs(&options, receipt, tables)?;
    let mut config = host.config().clone();
    *config.options_mut() = options;
    // A step that spills gives its rows in another order, and when it spills depends on others.
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime =
        RuntimeEnvBuilder::from_runtime_env(host.runtime_env()).with_disk_manager_builder(no_disk);
    let mut rules = host.physical_optimizers().to_vec();
    rules.insert(0, Arc::new(SequentialUnions));
    if !receipt.is_of_first_release() {
        rules.push(Arc::new(EvenFilters));
    }
    let mut state = SessionStateBuilder::new_from_existing(host)
        .with_config(config)
        .with_catalog_list(catalogs)
        .with_runtime_env(runtime.build_arc()?)
        .with_physical_optimizer_rules(rules)
        .build();
    state.mark_start_execution();
    state.execution_props_mut().query_execution_start_time = Some(receipt.now);
    Ok(state)
}

fn catalogs(
    options: &ConfigOptions,
    receipt: &Receipt,
    tables: &[AppendableTable],
) -> Result<Arc<dyn CatalogProviderList>> {
    let (catalogs, defaults) = (MemoryCatalogProviderList::new(), &options.catalog);
    for (entry, table) in receipt.tables.iter().zip(tables) {
        let name = TableReference::parse_str(&entry.name)
            .resolve(&defaults.default_catalog, &defaults.default_schema);
        let catalog = catalogs
            .catalog(&name.catalog)
            .unwrap_or_else(|| Arc::new(MemoryCatalogProvider::new()));
        let schema =
            catalog.schema(&name.schema).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
        let provider = LiveProvider::new(
            AppendableTable::of(table.context.on_branch(&entry.branch).for_receipt()),
            false,
        )?;
        schema.register_table(name.table.to_string(), Arc::new(provider))?;
        catalog.register_schema(&name.schema, schema)?;
        catalogs.register_catalog(name.catalog.to_string(), catalog);
    }
    Ok(Arc::new(catalogs))
}
