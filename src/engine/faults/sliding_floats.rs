//! A window's `sum`, `avg` or `stddev` subtracts each float that leaves its frame. Small values are
//! then lost for good after a large one, and everything after an infinity or a NaN.
//!
//! Here nothing is subtracted. The frame is a queue made of two stacks of partial results, so each
//! row still costs a constant time.

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, WindowFunctionDefinition,
};

use crate::engine::tree_walk::Scope;

const PREFIX: &str = "ledgerlake_sliding_";

fn subtracts(name: &str) -> bool {
    let families = ["var", "stddev", "covar", "regr"];
    ["sum", "avg", "corr"].contains(&name)
        || name.split('_').next().is_some_and(|family| families.contains(&family))
}

/// A frame that only grows counts too, since the optimiser may turn it round.
pub fn never_subtract(expr: &mut Expr, scope: &Scope) -> Result<bool> {
    let Expr::WindowFunction(call) = &*expr else {
        return Ok(false);
    };
    let frame = &call.params.window_frame;
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    if is_whole || call.params.distinct || !subtracts(call.fun.name()) {
        return Ok(false);
    }
    if scope.type_of(expr)?.is_floating()
        && let Expr::WindowFunction(call) = expr
        && let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun
        && all_default_aggregate_functions().contains(function)
    {
        *function = Sliding::around(function.clone());
        return Ok(true);
    }
    Ok(false)
}

#[cfg(feature = "cluster")]
pub fn aggregate_named(name: &str) -> Option<Arc<AggregateUDF>> {
    let name = name.strip_prefix(PREFIX)?;
    let stock = all_default_aggregate_functions().into_iter().find(|stock| stock.name() == name);
    stock.map(Sliding::around)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sliding {
    name: String,
    stock: Arc<AggregateUDF>,
}

impl Sliding {
    fn around(stock: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
        Arc::new(Self { name: format!("{PREFIX}{}", stock.name()), stock }.into())
    }
}

impl AggregateUDFImpl for Sliding {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.stock.return_type(given)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.stock.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.stock.accumulator(call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let (stock, schema) = (self.stock.clone(), call.schema.clone());
        let (result, exprs, fields) =
            (call.return_field, call.exprs.to_vec(), call.expr_fields.to_vec());
        let empty = move || {
            stock.accumulator(AccumulatorArgs {
                return_field: result.clone(),
                schema: &schema,
                ignore_nulls: false,
                order_bys: &[],
                is_reversed: false,
                name: stock.name(),
                is_distinct: false,
                exprs: &exprs,
                expr_fields: &fields,
            })
        };
        let (newer_total, empty) = (empty()?, Box::new(empty));
        Ok(Box::new(Frame { empty, older: Vec::new(), newer: Vec::new(), newer_total }))
    }
}

struct Frame {
    empty: Box<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>,
    /// For each of the older rows, the state of it and those below it. The oldest is on top.
    older: Vec<Vec<ScalarValue>>,
    /// The other rows, as they came.
    newer: Vec<Vec<ArrayRef>>,
    newer_total: Box<dyn Accumulator>,
}

impl Frame {
    fn total(&mut self) -> Result<Box<dyn Accumulator>> {
        let (mut total, mut newer) = ((self.empty)()?, self.newer_total.state()?);
        if let Some(older) = self.older.last() {
            merge(&mut *total, older)?;
            // A merge rounds a mean. Equal ones must stay equal, or a constant would seem to vary.
            for ((newer, older), merged) in newer.iter_mut().zip(older).zip(total.state()?) {
                if newer == older {
                    *newer = merged;
                }
            }
        }
        merge(&mut *total, &newer).map(|()| total)
    }

    fn age_newer_rows(&mut self) -> Result<()> {
        let mut total = (self.empty)()?;
        for columns in self.newer.drain(..).rev() {
            for row in (0..columns[0].len()).rev() {
                total.update_batch(&Vec::from_iter(columns.iter().map(|it| it.slice(row, 1))))?;
                self.older.push(total.state()?);
            }
        }
        self.newer_total = (self.empty)()?;
        Ok(())
    }
}

fn merge(total: &mut dyn Accumulator, state: &[ScalarValue]) -> Result<()> {
    total.merge_batch(&state.iter().map(ScalarValue::to_array).collect::<Result<Vec<_>>>()?)
}

impl Accumulator for Frame {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.newer.push(columns.to_vec());
        self.newer_total.update_batch(columns)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for _ in 0..columns[0].len() {
            if self.older.is_empty() {
                self.age_newer_rows()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.total()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.total()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        datafusion::common::internal_err!("a window's frame has no parts to merge")
    }

    fn size(&self) -> usize {
        let state = self.older.last().map_or(0, ScalarValue::size_of_vec);
        size_of::<Self>() + self.older.len() * state + size_of_val(&self.newer[..])
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").finish_non_exhaustive()
    }
}
