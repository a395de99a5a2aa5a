//! The schema that a table takes on for new rows.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};

use super::evolution::widens;
use super::{Column, ColumnId, Shape, TableSchema, decoded_type};
use crate::error::{Error, Result};

impl TableSchema {
    /// This schema with `given`'s types for the columns that have only been null. If it
    /// `may_grow`, also with the columns and struct fields that only `given` has.
    pub fn fitted_to(&self, given: &Schema, may_grow: bool, last_id: ColumnId) -> Result<Self> {
        self.edited(|root| Fitter { may_grow, last_id }.members(root, given.fields()))
    }

    pub fn has_untyped_columns(&self) -> bool {
        self.walk().any(is_untyped)
    }
}

fn is_untyped(column: &Column) -> bool {
    column.leaf_type().is_some_and(DataType::is_null)
}

struct Fitter {
    may_grow: bool,
    last_id: ColumnId,
}

impl Fitter {
    fn members(&mut self, parent: &mut Column, given: &[FieldRef]) -> Result<()> {
        let known: HashMap<_, _> =
            parent.children.iter().map(|child| child.name.clone()).zip(0..).collect();
        for field in given {
            match known.get(field.name()) {
                Some(&at) => self.column(&mut parent.children[at], field, true)?,
                None if self.may_grow => parent.children.push(self.new_column(field)?),
                None => {}
            }
        }
        Ok(())
    }

    fn new_column(&mut self, field: &Field) -> Result<Column> {
        Column::new(&field.clone().with_nullable(true), &mut self.last_id)
    }

    fn column(&mut self, column: &mut Column, given: &Field, is_member: bool) -> Result<()> {
        match (&column.shape, Shape::of(given.data_type())) {
            _ if given.data_type().is_null() => Ok(()),
            _ if is_untyped(column) => self.give_type(column, given, is_member),
            (Shape::Struct, Some((Shape::Struct, fields))) => self.members(column, fields),
            (Shape::Map { .. }, Some((Shape::Map { .. }, [entries]))) => {
                let value = Shape::of(entries.data_type()).and_then(|(_, pair)| pair.get(1));
                value.map_or(Ok(()), |it| {
                    self.column(&mut column.children[0].children[1], it, false)
                })
            }
            (Shape::Leaf(_) | Shape::Struct | Shape::Map { .. }, _) => Ok(()),
            (_, Some((_, [item]))) => self.column(&mut column.children[0], item, false),
            _ => Ok(()),
        }
    }

    /// Where the column can't widen to that type, a new one takes its place, and reads as null in
    /// earlier rows too. Only a struct's member can be replaced.
    fn give_type(&mut self, column: &mut Column, given: &Field, is_member: bool) -> Result<()> {
        let data_type = if is_member { given.data_type() } else { decoded_type(given.data_type()) };
        let field = given.clone().with_name(&column.name).with_data_type(data_type.clone());
        let typed = Column::new(&field.clone().with_nullable(true), &mut 0)?;
        *column = match widens(&column.shape, &typed.shape) {
            true => Column { id: column.id, ..typed },
            false if is_member => self.new_column(&field)?,
            false => {
                return Err(Error::bad_input(format!(
                    "a list or map that has held no values can take any plain type, but not {data_type}; \
                     drop its column, and add it with that type"
                )));
            }
        };
        Ok(())
    }
}
