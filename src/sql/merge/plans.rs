//! From the queries of a `MERGE` to the plans that an edit runs.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{ParamValues, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, LogicalPlanBuilder, cast, lit, when};
use datafusion::prelude::ident;

use super::clauses::{Merge, Side};
use crate::engine::{WALL_CLOCK, is_moved};
use crate::engine::{analyzed, assigned};
use crate::error::{Error, ErrorKind, Result};
use crate::execution::{Executor, SpooledRows};
use crate::ops::edit::{Fate, Target, chosen_columns};
use crate::provider::{MergeSource, PlannedEdit};
use crate::sql::assignment::{naming_columns, target_of, typed_by, without_own_columns};
use crate::sql::parse::Parsed;
use crate::sql::relation;
use datafusion::common::{Column, TableReference};

const IN_TARGET: &[Side] = &[Side::Both, Side::OnlyTarget];
const INSERTING: &[Side] = &[Side::OnlySource];

/// A value that a clause gives.
struct Value {
    clause: i64,
    /// Its position in the table, and in its query.
    column: usize,
    selected: usize,
}

impl Merge {
    /// Its plans, whose tables are still to be pinned.
    pub async fn plan(
        mut self,
        state: &SessionState,
        mut parsed: Parsed,
        params: Option<&ParamValues>,
    ) -> Result<PlannedEdit> {
        let source = relation::plan(state, self.source_query(&parsed)?, params).await?;
        let mut wanted = self.schema.columns().iter().map(|column| &column.name);
        if self.clauses.iter().any(|clause| clause.is_star)
            && let Some(name) =
                wanted.find(|name| !source.schema().has_column_with_unqualified_name(name))
        {
            return Err(Error::bad_input(format!(
                "SET * and INSERT * take every column from the source, which has no {name:?}"
            )));
        }
        let moved = source.schema().columns().into_iter();
        let moved = moved.filter(|it| is_moved(&it.clone().into(), source.schema(), &[&source]));
        self.moved = moved.map(|column| column.name).collect();
        let fields = analyzed(state, source.clone())?.schema().fields().clone();
        let fields = fields.iter().map(|field| Field::clone(field).with_nullable(true));
        let fields: Fields =
            fields.chain([Field::new(self.source_row(), DataType::Int64, false)]).collect();
        let rows = Executor::default().spool_writer(Arc::new(Schema::new(fields)))?.finish()?;
        self.replace_source(&mut parsed, SpooledRows { spool: rows.clone(), only: None })?;
        let plan = async |query: Parsed| {
            relation::plan(state, query, params)
                .await
                .map_err(|error| without_own_columns(error, &self.position))
        };
        if self.clauses_of(&[Side::OnlyTarget]).next().is_some() {
            let unmatched = plan(self.unmatched_query(&parsed)?).await;
            unmatched.map_err(|error| error.within("WHEN NOT MATCHED BY SOURCE"))?;
        }
        let chosen = plan(self.chosen_query(&parsed)?).await?;
        let (mut target, joined_by) = (target_of(&chosen)?, self.joined_by(&chosen)?);
        let pairs =
            |sides| self.values(sides).into_iter().map(|value| (value.selected, value.column));
        target = typed_by(target, state, &chosen, pairs(IN_TARGET))?;
        let mut inserted = None;
        if let Some(query) = self.inserted_query(&parsed)? {
            let query = plan(query).await?;
            target = typed_by(target, state, &query, pairs(INSERTING))?;
            inserted = Some(query);
        }
        let inserted = inserted.map(|query| self.inserted(state, &target, query)).transpose()?;
        let changes_matches = self.clauses_of(&[Side::Both]).next().is_some();
        Ok(PlannedEdit {
            state: state.clone(),
            chosen: self.chosen(state, &target, chosen)?,
            assigned: self.assigned(),
            named_by: changes_matches.then(|| naming_columns(&target, joined_by)).transpose()?,
            source: Some(MergeSource { plan: source, rows, inserted }),
            target,
        })
    }

    fn is_moved_in_source(&self, column: &Column) -> bool {
        let is_target =
            |table: &TableReference| table.table().eq_ignore_ascii_case(&self.aliases[0].value);
        self.moved.contains(&column.name) && !column.relation.as_ref().is_some_and(is_target)
    }

    fn values(&self, sides: &[Side]) -> Vec<Value> {
        let values = self
            .clauses_of(sides)
            .flat_map(|(clause, it)| it.values.iter().map(move |value| (clause, value.0)));
        (1..)
            .zip(values)
            .map(|(selected, (clause, column))| Value { clause, column, selected })
            .collect()
    }

    /// The target's columns that `ON` names.
    fn joined_by(&self, chosen: &LogicalPlan) -> Result<Vec<usize>> {
        let mut named = HashSet::new();
        chosen.apply(|node| {
            let LogicalPlan::Join(join) = node else {
                return Ok(TreeNodeRecursion::Continue);
            };
            let columns = join
                .filter
                .iter()
                .chain(join.on.iter().map(|pair| &pair.0))
                .flat_map(Expr::column_refs);
            named.extend(
                columns.filter_map(|column| join.left.schema().maybe_index_of_column(column)),
            );
            Ok(TreeNodeRecursion::Stop)
        })?;
        Ok((0..self.schema.columns().len()).filter(|at| named.contains(at)).collect())
    }

    fn column(&self, at: usize) -> Expr {
        ident(format!("{} {at}", self.position))
    }

    /// The query with its types settled. The clause is worked out once for each row, and a value only
    /// where its clause applies, since elsewhere it may fail.
    fn guarded(
        &self,
        state: &SessionState,
        query: LogicalPlan,
        values: &[Value],
    ) -> Result<LogicalPlan> {
        let LogicalPlan::Projection(selected) = query else {
            return Err(Error::new(
                ErrorKind::Other,
                "DataFusion planned this MERGE in an unknown way",
            ));
        };
        let (mut outer, input, clause) = (selected.expr, selected.input, self.column(0));
        let number =
            cast(std::mem::replace(&mut outer[0], clause.clone()).unalias(), DataType::Int64);
        let inner = input.schema().columns().into_iter().map(Expr::Column);
        let inner = inner.chain([number.alias(format!("{} 0", self.position))]);
        for &Value { clause: own, selected, column } in values {
            let mut value = std::mem::take(&mut outer[selected]).unalias();
            let to = self.schema.declared().field(column).data_type();
            let is_moved = is_moved(&value, input.schema(), &[&input])
                || value.try_as_col().is_some_and(|it| self.is_moved_in_source(it));
            if is_moved && matches!(to, DataType::Timestamp(_, None)) {
                WALL_CLOCK.wrap(&mut value);
            }
            outer[selected] = when(clause.clone().eq(lit(own)), value)
                .end()?
                .alias(format!("{} {selected}", self.position));
        }
        let plan = LogicalPlanBuilder::from(input).project(inner)?.project(outer)?;
        Ok(analyzed(state, plan.build()?)?)
    }

    /// The value of one of the table's columns, by the clause that applies.
    fn value_of(
        &self,
        (target, query): (&Target, &LogicalPlan),
        values: &[Value],
        column: usize,
        otherwise: Expr,
    ) -> Result<Expr> {
        let field = target.schema.declared().field(column);
        let stored = |value| assigned(value, query.schema(), field).map(Box::new);
        let own = values.iter().filter(|value| value.column == column);
        let cases =
            own.map(|value| Ok((lit(value.clause).into(), stored(self.column(value.selected))?)));
        let mut cases: Vec<_> = cases.collect::<Result<_>>()?;
        // Where every clause that has values sets the column, what it held isn't read.
        let clauses = HashSet::<_>::from_iter(values.iter().map(|value| value.clause));
        let last = if cases.len() == clauses.len() { cases.pop().map(|case| case.1) } else { None };
        let otherwise = last.map_or_else(|| stored(otherwise), Ok)?;
        let value = match cases.is_empty() {
            true => *otherwise,
            false => Expr::Case(Case::new(Some(self.column(0).into()), cases, Some(otherwise))),
        };
        Ok(value.alias(field.name()))
    }

    fn chosen(
        &self,
        state: &SessionState,
        target: &Target,
        query: LogicalPlan,
    ) -> Result<LogicalPlan> {
        let values = self.values(IN_TARGET);
        let (query, clause) = (self.guarded(state, query, &values)?, self.column(0));
        let [position, source_row] = [1, 2].map(|after| self.column(values.len() + after));
        let deletes = self.clauses_of(IN_TARGET).filter(|(_, it)| it.values.is_empty());
        let is_delete =
            deletes.map(|(number, _)| clause.clone().eq(lit(number))).fold(lit(false), Expr::or);
        let fate = when(clause.clone().is_null(), Fate::Kept.literal())
            .when(is_delete, Fate::Deleted.literal())
            .otherwise(Fate::Updated.literal())?;
        let matters = clause.is_not_null().or(source_row.clone().is_not_null());
        let inserts = self.clauses_of(INSERTING).next().is_some();
        let mut columns = chosen_columns(&self.position, fate, inserts.then_some(source_row));
        columns[0] = position;
        for (old, column) in (values.len() + 3..).zip(self.assigned()) {
            columns.push(self.value_of((target, &query), &values, column, self.column(old))?);
        }
        Ok(LogicalPlanBuilder::from(query).filter(matters)?.project(columns)?.build()?)
    }

    fn inserted(
        &self,
        state: &SessionState,
        target: &Target,
        query: LogicalPlan,
    ) -> Result<LogicalPlan> {
        let values = self.values(INSERTING);
        let query = self.guarded(state, query, &values)?;
        let value =
            |column| self.value_of((target, &query), &values, column, lit(ScalarValue::Null));
        let columns: Vec<_> =
            (0..target.schema.columns().len()).map(value).collect::<Result<_>>()?;
        Ok(LogicalPlanBuilder::from(query)
            .filter(self.column(0).is_not_null())?
            .project(columns)?
            .build()?)
    }
}
