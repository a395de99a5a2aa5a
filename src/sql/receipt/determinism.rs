//! Refuses a statement whose result could differ although its tables don't.

use std::fmt::Display;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, Volatility};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use crate::error::{Error, Result};
use crate::provider::{
    ChangesProvider, LiveSource, MetadataProvider, MetadataTable, PointProvider,
};
use crate::sql::parse::{Kind, Parsed};

/// These depend on nothing but the time, which a receipt holds.
const CLOCKS: [&str; 3] = ["now", "current_date", "current_time"];

pub fn refusal(why: impl Display) -> Error {
    Error::bad_input(format!("this statement can't have a receipt: {why}"))
}

pub fn not_a_ledger_table(name: impl Display) -> Error {
    refusal(format_args!(
        "{name} isn't a ledger table; append its rows to one, or write a view's query out with WITH"
    ))
}

fn not_a_query() -> Error {
    refusal("it isn't a query")
}

pub fn parse_query(state: &SessionState, sql: &str) -> Result<Parsed> {
    match Parsed::read(state, sql)? {
        Kind::Statement(parsed) if parsed.reads_files() => Err(not_a_ledger_table("a file")),
        Kind::Statement(parsed)
            if matches!(&parsed.statement, Statement::Statement(statement)
                if matches!(**statement, ast::Statement::Query(_))) =>
        {
            Ok(*parsed)
        }
        _ => Err(not_a_query()),
    }
}

/// For the plan as written, subqueries included.
pub fn check(plan: &LogicalPlan) -> Result<()> {
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::TableScan(scan) => check_input(scan)?,
            // `SELECT … INTO` and `WITH … INSERT` are parsed as queries.
            LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) => return Err(not_a_query().into()),
            _ => {}
        }
        node.apply_expressions(|expr| expr.apply(|part| Ok(check_call(part)?)))
    })?;
    Ok(())
}

/// A table function of the embedder's may give a ledger table, but not as the receipt has it.
fn check_input(scan: &TableScan) -> Result<()> {
    let provider = source_as_provider(&scan.source).ok();
    let provider = provider.as_deref().ok_or_else(|| not_a_ledger_table(&scan.table_name))?;
    let is_fixed = if let Some(live_source) = provider.downcast_ref::<LiveSource>() {
        live_source.live_table.table.context.has_fixed_head()
    } else if let Some(point) = provider.downcast_ref::<PointProvider>() {
        point.pinned.table.has_fixed_head()
    } else if let Some(history) = provider.downcast_ref::<MetadataProvider>() {
        if !matches!(history.listing, MetadataTable::Events | MetadataTable::Properties(_)) {
            return Err(refusal(
                "ledger_snapshots and ledger_segments change as files are reclaimed or moved; \
                 ledger_events doesn't",
            ));
        }
        history.live_table.table.context.has_fixed_head()
    } else if let Some(changes) = provider.downcast_ref::<ChangesProvider>() {
        changes.feed().table.has_fixed_head()
    } else {
        provider.is::<CteWorkTable>()
    };
    if is_fixed { Ok(()) } else { Err(not_a_ledger_table(&scan.table_name)) }
}

fn check_call(expr: &Expr) -> Result<TreeNodeRecursion> {
    let (name, volatility) = match expr {
        Expr::ScalarFunction(call) => (call.name(), call.func.signature().volatility),
        Expr::AggregateFunction(call) => (call.func.name(), call.func.signature().volatility),
        Expr::WindowFunction(call) => (call.fun.name(), call.fun.signature().volatility),
        Expr::HigherOrderFunction(call) => (call.name(), call.func.signature().volatility),
        Expr::ScalarVariable(_, name) => {
            return Err(refusal(format_args!("the variable {} may change", name.join("."))));
        }
        _ => return Ok(TreeNodeRecursion::Continue),
    };
    match volatility {
        Volatility::Immutable => Ok(TreeNodeRecursion::Continue),
        Volatility::Stable if CLOCKS.contains(&name) => Ok(TreeNodeRecursion::Continue),
        _ => {
            Err(refusal(format_args!("{name}() is volatile, and may give another value next time")))
        }
    }
}
