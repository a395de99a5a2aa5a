//! An upsert that compares its rows with the table's, and records only what differs.
//!
//! Rows meet in a join by their keys and a hash of their values, so the join is narrow however wide
//! they are.

use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeBinaryArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use async_trait::async_trait;
use datafusion::common::{Column, JoinType};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, lit, when,
};
use datafusion::prelude::ident;
use futures::{StreamExt, TryStreamExt};
use ledgerlake_core::schema::conform;

use super::edit::{Chosen, EditPlan, Fate, Target, chosen_columns};
use crate::error::Result;
use crate::execution::{Spool, SpooledRows};
use crate::read::{RowHash, hash_rows};
use crate::runtime::cores;
use crate::scan::Batches;
use crate::segment::Positions;

const HASH: DataType = DataType::FixedSizeBinary(size_of::<RowHash>() as i32);

/// Its key is secret and new, so that no one can choose two rows with one hash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct HashRow([u8; 32], Signature);

impl HashRow {
    fn of(&self, columns: &[ArrayRef]) -> EngineResult<ArrayRef> {
        // Rows are encoded in the order of their columns' names, which a function isn't told.
        let rows = RecordBatch::try_from_iter(columns.iter().map(|values| ("", values.clone())))?;
        let bytes = hash_rows(&self.0, &rows).into_flattened();
        Ok(Arc::new(FixedSizeBinaryArray::new(size_of::<RowHash>() as i32, bytes.into(), None)))
    }
}

impl ScalarUDFImpl for HashRow {
    fn name(&self) -> &str {
        "ledgerlake_hash_row"
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(HASH)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        let columns = call.args.into_iter().map(|values| values.into_array(call.number_rows));
        Ok(self.of(&columns.collect::<EngineResult<Vec<_>>>()?)?.into())
    }
}

pub struct Extract {
    /// The rows as they are written, each with its hash and its number.
    pub rows: Arc<Spool>,
    key: Vec<usize>,
    hash: HashRow,
    /// If not, every row with one of the keys counts as updated, and the others stay.
    is_whole: bool,
}

impl Extract {
    pub async fn read(
        target: &Target,
        key: Vec<usize>,
        rows: Batches,
        is_whole: bool,
    ) -> Result<Self> {
        let hash = HashRow(rand::random(), Signature::variadic_any(Volatility::Immutable));
        let own = [("hash", HASH), ("row", DataType::Int64)];
        let own = own.map(|(name, of)| {
            Arc::new(Field::new(format!("{} source {name}", target.position()), of, false))
        });
        let schema = Arc::new(Schema::new([&target.written.written().fields()[..], &own].concat()));
        let (written, hasher, wide, mut next) =
            (target.written.clone(), hash.clone(), schema.clone(), 0);
        let store = target.pinned.table.store().clone();
        let rows = rows.map_ok(move |rows| {
            let (written, hasher, wide, store) =
                (written.clone(), hasher.clone(), wide.clone(), store.clone());
            let numbers = Int64Array::from_iter_values(next..next + rows.num_rows() as i64);
            next += rows.num_rows() as i64;
            let widen = move || {
                let rows = conform(&rows, &written)?;
                let own = [hasher.of(rows.columns())?, Arc::new(numbers)];
                Ok(RecordBatch::try_new(wide, [rows.columns(), &own].concat())?)
            };
            async move { store.block(widen).await }
        });
        let rows = target
            .pinned
            .table
            .executor()
            .spool(schema, rows.try_buffered(cores()).boxed())
            .await?;
        Ok(Self { rows, key, hash, is_whole })
    }
}

#[async_trait]
impl EditPlan for Extract {
    async fn choose(&mut self, target: Arc<Target>) -> Result<Chosen> {
        let (schema, columns) = (self.rows.schema(), target.schema.columns());
        let source = |at: usize| Column::new(Some("source"), schema.field(at).name());
        let (hash, number) =
            (Expr::from(source(columns.len())), Expr::from(source(columns.len() + 1)));
        let keys = Vec::from_iter(
            self.key.iter().map(|&at| Column::new(Some("target"), &columns[at].name)),
        );
        let old_hash = format!("{} hash", target.position());
        let hashed = ScalarUDF::from(self.hash.clone())
            .call(columns.iter().map(|it| ident(&it.name)).collect());
        let narrow = keys
            .iter()
            .cloned()
            .map(Expr::from)
            .chain([ident(target.position()), hashed.alias(&old_hash)]);
        let rows = Arc::new(SpooledRows { spool: self.rows.clone(), only: None });
        let new = LogicalPlanBuilder::scan("source", provider_as_source(rows), None)?.build()?;
        let is_same = ident(&old_hash).eq(hash).and(lit(self.is_whole));
        let fate = when(number.clone().is_null(), Fate::Deleted.literal())
            .when(is_same.clone(), Fate::Kept.literal())
            .otherwise(Fate::Updated.literal())?;
        // A row that differs doesn't count as matched, and so is inserted.
        let chosen = chosen_columns(target.position(), fate, Some(when(is_same, number).end()?));
        let (kind, new_keys) = (
            if self.is_whole { JoinType::Left } else { JoinType::Inner },
            self.key.iter().map(|&at| source(at)),
        );
        let plan = LogicalPlanBuilder::from(target.rows()?).project(narrow)?;
        let plan = plan.join(new, kind, (keys, new_keys.collect()), None)?.project(chosen)?;
        target.pinned.table.executor().run(plan.build()?).await.map(Chosen::Rows)
    }

    fn source_rows(&self) -> u64 {
        self.rows.rows()
    }

    async fn insert(&self, unmatched: Arc<Positions>) -> Result<Batches> {
        let width = self.rows.schema().fields().len();
        let columns = Vec::from_iter(0..width - 2);
        Ok(self
            .rows
            .read_only(width - 1, unmatched)?
            .map(move |rows| Ok(rows?.project(&columns)?))
            .boxed())
    }
}
