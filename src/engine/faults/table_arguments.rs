//! The arguments of a table function are worked out while it is planned, before any of our rules
//! could see them. And `generate_series` and `range` take times only in nanoseconds.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast};
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr, TableFactor};

use super::common_types::align_group;
use crate::engine::rules::{harden_expr, retype_expr};
use crate::engine::tree_walk::{Purpose, Scope, refusal};

#[derive(Debug)]
pub struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        // The names of the scans are DataFusion's, since they show in those of computed columns.
        let (name, scan, given, alias) = match relation {
            TableFactor::Table { name, alias, args: Some(given), .. } => {
                (name.to_string(), format!("{name}()"), given.args, alias)
            }
            TableFactor::Function { name, args, alias, .. } => {
                let name = context.object_name_to_table_reference(name)?.table().to_owned();
                (name.clone(), name, args, alias)
            }
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        let options = Arc::new(context.context_provider().options().clone());
        let scope = Scope { schema: &DFSchema::empty(), inputs: &[], options: &options };
        let mut arguments = Vec::new();
        for argument in given {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(written)) = argument else {
                return Err(refusal(
                    format_args!("{name}({argument})"),
                    "give only values, in order",
                ));
            };
            let mut argument = context.sql_expr_to_logical_expr(written, scope.schema)?;
            retype_expr(&mut argument, &scope)?;
            harden_expr(&mut argument, &scope)?;
            arguments.push(argument);
        }
        if let ("generate_series" | "range", [start, end, _]) = (&name[..], &mut arguments[..]) {
            give_nanoseconds(start, end, &scope)?;
        }
        let source = context.context_provider().get_table_function_source(&name, arguments)?;
        let plan = LogicalPlanBuilder::scan(TableReference::bare(scan), source, None)?.build()?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias).into()))
    }
}

fn give_nanoseconds(start: &mut Expr, end: &mut Expr, scope: &Scope) -> Result<()> {
    align_group(vec![start, end], Purpose::Choose, scope)?;
    for bound in [start, end] {
        if let DataType::Timestamp(_, zone) = scope.type_of(bound)? {
            *bound = cast(take(bound), DataType::Timestamp(TimeUnit::Nanosecond, zone));
        }
    }
    Ok(())
}
