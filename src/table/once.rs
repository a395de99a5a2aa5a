//! Writes that happen once however often they are tried, by idempotency key.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::{AppendableTable, EventInfo, Repeat};
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::{Digest, Hasher, Idempotency, check_key};
use crate::schema::{TableSchema, conform, spell_columns, spell_rows};
use crate::store::Store;

/// The digest of rows as they were given, so that it outlives changes to the table's columns.
#[derive(Clone, Default)]
pub struct RowsDigest(Arc<Mutex<Progress>>);

#[derive(Default)]
struct Progress {
    hasher: Hasher,
    columns: Vec<u8>,
    /// The last batch's schema, as given and as a table's.
    last: Option<(SchemaRef, TableSchema)>,
}

impl RowsDigest {
    /// Passes the batches on, and hashes them on the way.
    pub fn follow(
        &self,
        batches: BoxStream<'static, Result<RecordBatch>>,
        store: &Store,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (digest, store) = (self.clone(), store.clone());
        let hash = move |batch: RecordBatch| {
            let (digest, store, bytes) =
                (digest.clone(), store.clone(), batch.get_array_memory_size());
            async move {
                store.compute(bytes as u64, move || digest.update(&batch).map(|()| batch)).await
            }
        };
        batches.and_then(hash).boxed()
    }

    fn update(&self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let Progress { hasher, columns, last } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(given, _)| given != batch.schema_ref());
        let (_, schema) = match last {
            Some(known) => known,
            None => {
                // A row's bytes start with 1.
                let (schema, mut spelled) = (TableSchema::from_arrow(batch.schema_ref())?, vec![2]);
                spell_columns(schema.declared().fields(), &mut spelled)
                    .map_err(Error::bad_input)?;
                if spelled != *columns {
                    hasher.update(&spelled);
                    *columns = spelled;
                }
                last.insert((batch.schema(), schema))
            }
        };
        spell_rows(&conform(batch, schema)?, |row| hasher.update(row));
        Ok(())
    }

    pub fn finish(self) -> Digest {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).hasher.take()
    }
}

impl AppendableTable {
    /// Whether any event in the store has this key.
    pub(crate) async fn has_key(&self, key: &str) -> Result<bool> {
        check_key(key).map_err(Error::bad_input)?;
        self.shared.ledger.catch_up().await?;
        Ok(self.shared.ledger.with(|history| history.keyed(key).is_some()))
    }

    /// Does `work`, whose one commit then has the key, unless some event has it already.
    pub(crate) async fn once<F: Future<Output = Result<Option<EventInfo>>>>(
        &self,
        once: Option<Idempotency>,
        work: impl FnOnce(Self) -> F,
    ) -> Result<Option<EventInfo>> {
        let Some(once) = once else {
            return work(self.clone()).await;
        };
        if self.has_key(&once.key).await? {
            return self.repeat(&once);
        }
        let outcome = work(self.noting(|note| note.once = Some(once.clone()))).await;
        self.unless_repeated(outcome, &once)
    }

    /// Another try of the same write may have got in first.
    pub(super) fn unless_repeated(
        &self,
        outcome: Result<Option<EventInfo>>,
        once: &Idempotency,
    ) -> Result<Option<EventInfo>> {
        match outcome {
            Err(lost) if matches!(lost.kind(), ErrorKind::Conflict | ErrorKind::BadInput) => {
                self.repeat(once)?.map(Some).ok_or(lost)
            }
            outcome => outcome,
        }
    }

    /// Visits the files that this branch's rows came from.
    #[cfg(feature = "import")]
    pub(crate) fn for_each_input(&self, mut visit: impl FnMut(&crate::ledger::InputInfo)) {
        if let Ok(head) = self.resolved(crate::history::Point::Latest) {
            let all = |history: &crate::history::History| {
                history.inputs(head.node).for_each(|(input, _)| visit(input))
            };
            self.shared.ledger.with(all)
        }
    }

    /// For those of `inputs` whose rows are in this branch already, the event, other than `own`.
    #[cfg(feature = "import")]
    pub(crate) fn appends_of(
        &self,
        inputs: &[crate::ledger::InputInfo],
        own: Option<u64>,
    ) -> std::collections::HashMap<Digest, u64> {
        let wanted: std::collections::HashSet<_> =
            inputs.iter().map(|input| input.sha256).collect();
        let Ok(head) = self.resolved(crate::history::Point::Latest) else {
            return Default::default();
        };
        self.shared.ledger.with(|history| {
            let mut stands = std::collections::HashMap::new();
            let earlier = history.inputs(head.node).filter(|&(_, event)| Some(event) != own);
            earlier
                .map(|(input, event)| (input.sha256, event))
                .filter(|(sha256, _)| wanted.contains(sha256))
                .filter(|&(_, event)| {
                    *stands
                        .entry(event)
                        .or_insert_with(|| history.taken_back(event, head.node).is_none())
                })
                .collect()
        })
    }

    /// The known event that this append would repeat. The handle moves on to it, as
    /// to a commit of its own.
    pub(crate) fn repeat(&self, mine: &Idempotency) -> Result<Option<EventInfo>> {
        let ledger = &self.shared.ledger;
        let Some(event) = ledger.with(|history| history.repeated_by(mine, &self.branch))? else {
            return Ok(None);
        };
        ledger.advance_to(event);
        Ok(Some(ledger.with(|history| EventInfo {
            repeat: Some(Repeat { undone_by: history.undone_by(event) }),
            ..EventInfo::of(history, event)
        })))
    }
}
