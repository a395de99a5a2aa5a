//! What an erasure asks for, in the columns of each segment.
//!
//! A name stands for today's column, or else for the last that had it. In a segment that lacks that
//! column, it stands for one that came before it under the same name, as a converted column does.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use chrono::{DateTime, Utc};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, try_cast};
use ledgerlake_core::history::History;
use ledgerlake_core::schema::{Column, ColumnId, Form, TableSchema, list_names};

use crate::error::{Error, Result};
use crate::execution::engine;
use crate::read::Filter;

/// A top-level column under the name that was used for it.
struct Named {
    column: Column,
    /// Its own first, and then those of the columns that it took the place of.
    ids: Vec<ColumnId>,
}

pub struct Request {
    filter: Filter,
    now: DateTime<Utc>,
    compared: Vec<Named>,
    /// `None` for whole rows.
    erased: Option<Vec<Named>>,
    /// The ids that the table has ever had.
    known: HashSet<ColumnId>,
}

impl Named {
    /// Today's schema is the first.
    fn new(column: &Column, schemas: &[&TableSchema]) -> Self {
        let (mut ids, mut next) = (vec![column.id], 0);
        let past = schemas.iter().flat_map(|it| it.columns());
        let is_dropped =
            |it: &&Column| it.name == column.name && schemas[0].column(it.id).is_none();
        ids.extend(
            past.filter(is_dropped)
                .map(|it| it.id)
                .filter(|&id| id != column.id)
                .collect::<BTreeSet<_>>(),
        );
        while let Some(&id) = ids.get(next) {
            let (with, without): (Vec<&TableSchema>, Vec<_>) =
                schemas.iter().partition(|it| it.column(id).is_some());
            let names: HashSet<_> =
                with.iter().filter_map(|it| Some(&it.column(id)?.name)).collect();
            for other in
                without.iter().flat_map(|it| it.columns()).filter(|it| names.contains(&it.name))
            {
                let is_beside = |schema: &&TableSchema| {
                    [other.id, column.id].iter().all(|&it| schema.column(it).is_some())
                };
                if !ids.contains(&other.id) && !schemas.iter().any(is_beside) {
                    ids.push(other.id);
                }
            }
            next += 1;
        }
        Self { column: column.clone(), ids }
    }
}

impl Request {
    pub fn new(
        history: &History,
        today: &TableSchema,
        (filter, now): (Filter, DateTime<Utc>),
        columns: Option<&[String]>,
    ) -> Result<Self> {
        let past = history.events().iter().rev().filter_map(|event| event.body.schema());
        let schemas = Vec::from_iter([today].into_iter().chain(past.map(Arc::as_ref)));
        let (mut by_name, mut fields) = (HashMap::new(), Vec::new());
        for column in schemas.iter().flat_map(|schema| schema.columns()) {
            by_name.entry(&column.name[..]).or_insert_with(|| {
                fields.push(Field::clone(&column.field(Form::Declared)));
                column
            });
        }
        let named = |name: &str| match by_name.get(name) {
            Some(column) => Ok(Named::new(column, &schemas)),
            None => Err(Error::bad_input(format!(
                "can't erase {name:?}: the table has never had that column at its top level, and has {}",
                list_names(today.columns())
            ))),
        };
        let bound = filter
            .clone()
            .bind_without_subqueries(engine(), &TableSchema::from_arrow(&Schema::new(fields))?)?;
        if bound.is_volatile() {
            return Err(Error::bad_input(
                "an erasure must find the same rows in every version, so it can't use random()",
            ));
        }
        if columns.is_some_and(<[_]>::is_empty) {
            return Err(Error::bad_input(
                "name a column to erase, or leave the list out to erase whole rows",
            ));
        }
        let past = schemas.iter().flat_map(|it| it.columns());
        let is_named = |column: &Column| columns.is_some_and(|names| names.contains(&column.name));
        let renamed =
            past.filter(|it| is_named(it)).filter_map(|it| Some((it, today.column(it.id)?)));
        if let Some((was, now)) = { renamed }.find(|(_, now)| !is_named(now)) {
            tracing::warn!(
                "the column {:?} was once called {:?}, and isn't erased unless you name it",
                now.name,
                was.name
            );
        }
        Ok(Self {
            compared: bound
                .column_refs()
                .iter()
                .map(|it| named(&it.name))
                .collect::<Result<_>>()?,
            erased: columns.map(|names| names.iter().map(|it| named(it)).collect()).transpose()?,
            known: schemas.iter().flat_map(|it| it.columns()).map(|column| column.id).collect(),
            filter,
            now,
        })
    }

    /// For the log, without literals.
    pub fn statement(&self) -> String {
        let names = self
            .erased
            .iter()
            .flatten()
            .map(|it| format!("\"{}\"", it.column.name.replace('"', "\"\"")));
        match Vec::from_iter(names).join(", ") {
            names if names.is_empty() => self.filter.shape("ERASE WHERE"),
            names => self.filter.shape(&format!("ERASE ({names}) WHERE")),
        }
    }

    /// A file that no event names may have columns that the table never got.
    fn found_in<'a>(
        &self,
        named: &'a Named,
        schema: &'a TableSchema,
    ) -> impl Iterator<Item = &'a Column> {
        let strange = schema
            .columns()
            .iter()
            .find(|it| it.name == named.column.name && !self.known.contains(&it.id));
        let own = named.ids.iter().filter_map(|&id| schema.columns().iter().find(|it| it.id == id));
        own.chain(strange)
    }

    /// The columns to erase in a file of this schema, by increasing id. `None` for whole rows.
    pub fn erased_in(&self, schema: &TableSchema) -> Option<Vec<ColumnId>> {
        let columns = self.erased.as_ref()?.iter().flat_map(|named| self.found_in(named, schema));
        let mut ids = Vec::from_iter(columns.map(|column| column.id));
        ids.sort_unstable();
        ids.dedup();
        Some(ids)
    }

    pub fn compares(&self, id: ColumnId) -> bool {
        self.compared.iter().any(|named| named.ids.contains(&id))
    }

    /// Whether the filter reads only these columns.
    pub fn compares_only(&self, columns: &[Column]) -> bool {
        self.compared.iter().all(|named| columns.iter().any(|it| it.id == named.column.id))
    }

    /// The columns to read of a file of this schema, and the filter on those. It may take their values
    /// `as_today`'s types have them, or null where they don't.
    pub fn filter_for(
        &self,
        schema: &TableSchema,
        as_today: bool,
    ) -> Result<(Arc<TableSchema>, Expr)> {
        let read = |named: &Named| {
            let own = self.found_in(named, schema).next().unwrap_or(&named.column);
            // Today's type, where that holds the file's values.
            let today = TableSchema::try_from(vec![named.column.clone()])
                .and_then(|it| it.supertype(&[schema]));
            let today = today.ok().filter(|_| own.id == named.column.id);
            let column = today.map_or_else(|| own.clone(), |it| it.columns()[0].clone());
            Column { name: named.column.name.clone(), nullable: true, ..column }
        };
        let mut columns = Vec::from_iter(self.compared.iter().map(read));
        columns.extend(
            columns.is_empty().then(|| Column { nullable: true, ..schema.columns()[0].clone() }),
        );
        let read = TableSchema::try_from(columns)?.unencoded()?;
        if as_today && !self.compared.is_empty() {
            let today = Vec::from_iter(self.compared.iter().map(|it| it.column.clone()));
            let today = TableSchema::try_from(today)?.unencoded()?;
            let converted = |expr: Expr| {
                let name = expr.try_as_col().map(|it| &it.name[..]);
                Ok(match name.and_then(|name| today.declared().field_with_name(name).ok()) {
                    Some(field) => Transformed::yes(try_cast(expr, field.data_type().clone())),
                    None => Transformed::no(expr),
                })
            };
            let filter = self.filter.clone().bind_at(self.now, &today)?.transform_up(converted)?;
            return Ok((read.into(), filter.data));
        }
        let filter = self.filter.clone().bind_at(self.now, &read)?;
        Ok((read.into(), filter))
    }
}
