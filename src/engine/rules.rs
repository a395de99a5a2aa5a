//! The order in which the workarounds act on a plan.
//!
//! 1. `restructure`, on the plan as written: whole steps are replaced or refused.
//! 2. `retype`, in step with DataFusion's coercion: operands get a type that holds them all.
//! 3. `harden`, once types are final: faulty operations give way to our own functions.
//! 4. A few of the optimiser's rules see a step only after it has been made safe for them.

use std::mem::take;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, Projection};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{
    Analyzer, AnalyzerRule, ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule,
};

use super::faults::*;
use super::function::VEIL;
use super::tree_walk::{Scope, each_expr, each_part, each_step, input_schema};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::logical_expr::ExprSchemable;

pub const NAME: &str = "ledgerlake";

pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let analyzer = &mut builder.analyzer().get_or_insert_default().rules;
    let coercion = analyzer.iter().position(|rule| rule.name() == "type_coercion");
    analyzer.insert(coercion.unwrap_or(analyzer.len()), Arc::new(Workarounds));
    let optimizer = &mut builder.optimizer().get_or_insert_default().rules;
    // Before the simplifier, which compares expressions, and after it, for the constants that it made.
    for at in (0..optimizer.len()).rev() {
        if optimizer[at].name() == "simplify_expressions" {
            optimizer.insert(at + 1, Arc::new(equal_instants::KeepApart));
            optimizer.insert(at, Arc::new(equal_instants::KeepApart));
        }
    }
    for rule in optimizer {
        let narrowed = Narrowed::around(rule.clone());
        *rule = Arc::new(match rule.name() {
            "simplify_expressions" => Narrowed { before: veil, after: unveil, ..narrowed },
            "extract_equijoin_predicate" => {
                Narrowed { before: null_safe_joins::use_plain_keys, ..narrowed }
            }
            "push_down_filter" => Narrowed {
                applies: total_filters::may_push,
                before: merged_bounds::put_constants_last,
                ..narrowed
            },
            _ => continue,
        });
    }
    for rule in &mut builder.physical_optimizers().get_or_insert_default().rules {
        if rule.name().starts_with("FilterPushdown") {
            *rule = Arc::new(repeated_names::Fenced(rule.clone()));
        }
    }
    let planners = builder.relation_planners().get_or_insert_default();
    // Last, so that the host's planners can give these clauses a meaning.
    planners.push(Arc::new(dropped_clauses::Refuser));
    planners.push(Arc::new(using_keys::Planner));
    planners.push(Arc::new(values_lists::Planner));
    planners.push(Arc::new(table_arguments::Planner));
    let planners = builder.expr_planners().get_or_insert_default();
    planners.push(Arc::new(null_type::Planner));
    planners.push(Arc::new(times_of_day::Planner));
    planners.push(Arc::new(uuids::Planner));
    builder
}

pub fn uninstall(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    (*builder.analyzer(), *builder.optimizer()) = (Some(Analyzer::new()), Some(Optimizer::new()));
    *builder.physical_optimizers() = Some(Default::default());
    (*builder.relation_planners(), *builder.type_planner()) = (None, None);
    *builder.expr_planners() = Some(SessionStateDefaults::default_expr_planners());
    builder
}

#[derive(Debug)]
struct Workarounds;

impl AnalyzerRule for Workarounds {
    fn name(&self) -> &str {
        NAME
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let options = Arc::new(options.clone());
        harden(retype(restructure(plan)?, &options)?, &options)
    }
}

fn restructure(plan: LogicalPlan) -> Result<LogicalPlan> {
    volatile_twice::check(&plan)?;
    set_operations::check_order(&plan)?;
    let mut names = subqueries::Names::default();
    let plan = each_step(using_keys::settle(plan)?, |step| {
        using_keys::check(step)?;
        subqueries::check_totals(step)?;
        Ok(set_operations::count_repeats(step)?
            | lost_filters::keep(step)?
            | offsets::keep_order(step)?
            | empty_subqueries::make_nullable(step)?
            | subqueries::into_joins(step, &mut names)?)
    });
    plan.map(offsets::release_last)
}

fn retype(plan: LogicalPlan, options: &Arc<ConfigOptions>) -> Result<LogicalPlan> {
    each_step(plan, |step| {
        let schema = input_schema(step)?;
        let inputs = Vec::from_iter(step.inputs().into_iter().cloned());
        let scope = Scope { schema: &schema, inputs: &Vec::from_iter(&inputs), options };
        let is_changed = each_expr(step, |expr| retype_expr(expr, &scope))?
            | common_types::align_step(step, &scope)?
            | intervals::sort_by_length(step, &scope)?
            | assignment::keep_values(step)?;
        intervals::check_groups(step)?;
        let is_coerced = matches!(step, LogicalPlan::Join(_) | LogicalPlan::Union(_));
        if is_coerced {
            *step = TypeCoercionRewriter::new(&schema).coerce_plan(take(step))?;
        }
        Ok(is_changed | is_coerced)
    })
}

pub fn retype_expr(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let has_rows = each_part(expr, row_values::compare_cells)?;
    let mut coercion = TypeCoercionRewriter::new(scope.schema);
    let is_retyped = each_part(expr, |part| {
        distinct_from::check(part)?;
        dropped_clauses::check_frame(part, scope)?;
        let is_changed = null_type::give_type(part, scope)?
            | uuids::convert(part, scope)?
            | wall_clock::keep_zone(part, scope)?
            | far_years::choose_unit(part, scope)?
            | date_arithmetic::keep_hours(part, scope)?
            | quotients::keep_places(part, scope)?
            | fractions::mend_literal(part)?
            | common_types::align(part, scope)?
            | assignment::keep_default(part, scope)?
            | rounding::make_room(part, scope)?
            | rounding::keep_digits(part, scope)?
            | wall_clock::truncate_dates(part, scope)?
            | intervals::order_by_length(part, scope)?
            | sums::widen_small_decimals(part, scope)?;
        let whole = take(part);
        let coerced = if is_changed { whole.rewrite(&mut coercion) } else { coercion.f_up(whole) }?;
        *part = coerced.data;
        Ok(is_changed | coerced.transformed | rounding::fix_scale(part, scope)?)
    })?;
    Ok(has_rows | is_retyped)
}

fn harden(plan: LogicalPlan, options: &Arc<ConfigOptions>) -> Result<LogicalPlan> {
    let plan = each_step(plan, |step| {
        let schema = input_schema(step)?;
        let scope = Scope { schema: &schema, inputs: &[], options };
        Ok(null_structs::mend_step(step, &scope)?
            | each_expr(step, |expr| harden_expr(expr, &scope))?
            | negative_zero::sort_together(step, &scope)?
            | negative_zero::group_together(step, &scope)?
            | distinct_sums::keep_whole(step)?
            | sums::check_overflow(step, &scope)?
            | uuids::keep_mark(step)?)
    })?;
    each_step(plan, constant_keys::forget)
}

pub fn harden_expr(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    each_part(expr, |part| {
        let is_mended =
            negative_zero::equate(part, scope)? | sliding_floats::never_subtract(part, scope)?;
        let is_replaced = overflow::check_arithmetic(part, scope)?
            || shifts::check(part, scope)?
            || fractions::round_to_nearest_float(part, scope)?
            || float_places::keep_exact(part, scope)?
            || unwrapped_casts::keep(part, scope)?
            || bitwise::keep_xor(part)
            || similar_to::anchor(part, scope)?
            || null_matches::keep_nulls(part, scope)
            || wall_clock::truncate_far_times(part, scope)?
            || eager_case::keep_lazy(part, scope)?;
        Ok(is_mended | is_replaced)
    })
}

/// An expression that is worked out by itself, outside any plan, with its constants folded.
pub fn simplified(state: &SessionState, expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let row = EmptyRelation { produce_one_row: true, schema: schema.clone().into() };
    // A condition may have no type until our rules have seen it.
    let field = expr.to_field(schema).map_or_else(
        |_| Field::new(NAME, DataType::Boolean, true),
        |it| Field::clone(&it.1).with_name(NAME),
    );
    let selected = Projection::try_new_with_schema(
        vec![expr.alias(NAME)],
        LogicalPlan::EmptyRelation(row).into(),
        DFSchema::try_from(Schema::new(vec![field]))?.into(),
    )?;
    let plan = analyzed(state, LogicalPlan::Projection(selected))?;
    let plan = equal_instants::KeepApart.rewrite(plan, state)?.data;
    let rule = Narrowed::around(Arc::new(SimplifyExpressions::new()));
    let plan = Narrowed { before: veil, after: unveil, ..rule }.rewrite(plan, state)?.data;
    Ok(plan.expressions().pop().unwrap_or_default().unalias())
}

fn veil(step: &mut LogicalPlan) -> Result<bool> {
    Ok(merged_lists::veil(step)? | far_years::veil(step)?)
}

fn unveil(step: &mut LogicalPlan) -> Result<bool> {
    let bare = |part: &mut Expr| {
        let is_veiled = VEIL.is_called_by(part);
        if let (true, Expr::ScalarFunction(call)) = (is_veiled, &mut *part) {
            *part = call.args.remove(0);
        }
        Ok(is_veiled || negative_zero::list_both(part))
    };
    Ok(each_expr(step, |expr| each_part(expr, bare))? | merged_bounds::put_constants_last(step)?)
}

/// An optimised plan as it can be sent to a scheduler, whose stock optimiser runs once more.
#[cfg(feature = "cluster")]
pub fn veiled(plan: LogicalPlan) -> Result<LogicalPlan> {
    each_step(plan, |step| {
        veil(step).and_then(|_| repeated_names::pin_filter(step)).map(|()| false)
    })
}

/// One of DataFusion's rules, with what we do to a step around it.
#[derive(Debug)]
struct Narrowed {
    rule: Arc<dyn OptimizerRule + Send + Sync>,
    applies: fn(&LogicalPlan) -> bool,
    before: fn(&mut LogicalPlan) -> Result<bool>,
    after: fn(&mut LogicalPlan) -> Result<bool>,
}

impl Narrowed {
    fn around(rule: Arc<dyn OptimizerRule + Send + Sync>) -> Self {
        Self { rule, applies: |_| true, before: |_| Ok(false), after: |_| Ok(false) }
    }
}

impl OptimizerRule for Narrowed {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        mut step: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if !(self.applies)(&step) {
            return Ok(Transformed::no(step));
        }
        let is_prepared = (self.before)(&mut step)?;
        let mut rewritten = self.rule.rewrite(step, config)?;
        rewritten.transformed |= is_prepared | (self.after)(&mut rewritten.data)?;
        Ok(rewritten)
    }
}

/// A plan with the types that its result will have.
pub(crate) fn analyzed(state: &SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
    state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})
}

pub fn is_protected(state: &SessionState) -> bool {
    state.analyzer().rules.iter().any(|rule| rule.name() == NAME)
}
