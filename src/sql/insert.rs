//! Keeps `INSERT` and `UPDATE` from dropping a struct's fields.
//!
//! DataFusion casts each value to its column's type before the append sees it, and
//! that cast leaves out, without a word, any field that the column doesn't have.

use arrow::datatypes::DataType;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use crate::error::{Error, Result};
use crate::provider::LiveProvider;
use crate::schema::Shape;

pub fn check_casts(plan: &LogicalPlan) -> Result<()> {
    let insert = match plan {
        LogicalPlan::Analyze(analyze) => return check_casts(&analyze.input),
        LogicalPlan::Dml(insert) => insert,
        _ => return Ok(()),
    };
    let is_ours =
        source_as_provider(&insert.target).is_ok_and(|target| target.is::<LiveProvider>());
    let (true, LogicalPlan::Projection(columns)) = (is_ours, &*insert.input) else {
        return Ok(());
    };
    let mut values: Vec<&Expr> = columns.expr.iter().collect();
    if let LogicalPlan::Values(rows) = &*columns.input {
        values.extend(rows.values.iter().flatten());
    }
    for mut value in values {
        while let Expr::Alias(alias) = value {
            value = &alias.expr;
        }
        if let Expr::Cast(cast) = value {
            check_cast(&cast.expr.get_type(columns.input.schema())?, cast.field.data_type())?;
        }
    }
    Ok(())
}

pub fn check_cast(from: &DataType, column: &DataType) -> Result<()> {
    lost_field(from, column).map_or(Ok(()), |field| {
        Err(Error::bad_input(format!(
            "the field {field:?} would be lost, since its column is {column}"
        )))
    })
}

fn lost_field(from: &DataType, to: &DataType) -> Option<String> {
    let ((shape, given), (_, kept)) = (Shape::of(from)?, Shape::of(to)?);
    match (shape, given, kept) {
        (Shape::Struct, ..) => given.iter().find_map(|field| {
            match kept.iter().find(|kept| kept.name() == field.name()) {
                Some(kept) => lost_field(field.data_type(), kept.data_type()),
                None => Some(field.name().clone()),
            }
        }),
        // A map's key and value go by position.
        (Shape::Map { .. }, [given], [kept]) => {
            let value =
                |entries: &DataType| Some(Shape::of(entries)?.1.get(1)?.data_type().clone());
            lost_field(&value(given.data_type())?, &value(kept.data_type())?)
        }
        (_, [given], [kept]) => lost_field(given.data_type(), kept.data_type()),
        _ => None,
    }
}
