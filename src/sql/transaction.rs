//! `BEGIN`, `COMMIT` and `ROLLBACK`.
//!
//! Between them, each ledger table that a statement names is read through a transaction of its own,
//! from then on in one state. Only one of those may be written to.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use crate::context::TableContext;
use crate::error::{Error, Result};
use crate::provider::{LiveProvider, LiveTable, SessionOptions};
use crate::table::{AppendableTable, Transaction};

#[derive(Debug, Default)]
pub struct OpenTransaction(Mutex<Vec<Member>>);

#[derive(Debug)]
struct Member {
    transaction: Transaction,
    provider: Arc<LiveProvider>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_same_table(a: &TableContext, b: &TableContext) -> bool {
    (a.id(), a.store().to_string(), &a.branch) == (b.id(), b.store().to_string(), &b.branch)
}

impl OpenTransaction {
    /// The one that a statement is planned in.
    pub fn of(state: &SessionState) -> Option<Arc<Self>> {
        state.config().get_extension()
    }

    /// The table as the transaction has it.
    pub fn join(&self, live: &LiveTable) -> Result<Arc<LiveProvider>> {
        let mut members = lock(&self.0);
        if let Some(known) =
            members.iter().find(|it| is_same_table(&it.transaction.context, &live.table.context))
        {
            return Ok(known.provider.clone());
        }
        let transaction = AppendableTable::of(live.table.context.unstaged()).transaction()?;
        let provider = Arc::new(LiveProvider::new(AppendableTable::clone(&transaction), false)?);
        members.push(Member { transaction, provider: provider.clone() });
        Ok(provider)
    }

    /// Refuses a write to this table, or to one that is no ledger table, once another has changes.
    pub fn check_write(&self, table: Option<&TableContext>) -> Result<()> {
        let members = lock(&self.0);
        let other = members.iter().map(|member| &member.transaction.context).find(|other| {
            has_changes(other) && !table.is_some_and(|table| is_same_table(table, other))
        });
        match (table, other) {
            (Some(_), None) => Ok(()),
            (Some(_), Some(other)) => Err(second_table(other)),
            (None, _) => Err(Error::bad_input(
                "a transaction can change only the rows, columns and properties of one ledger table; COMMIT first",
            )),
        }
    }
}

fn has_changes(table: &TableContext) -> bool {
    table.staging().is_some_and(|staging| staging.with(|it| Ok(it.has_changes())).unwrap_or(false))
}

fn second_table(first: &TableContext) -> Error {
    Error::bad_input(format!(
        "a transaction can write to only one table, and this one has changed {}; COMMIT first",
        first.store()
    ))
}

/// Where a session keeps its open transaction.
#[derive(Default)]
pub struct TransactionSlot(Mutex<Option<Arc<OpenTransaction>>>);

impl TransactionSlot {
    pub fn open(&self) -> Option<Arc<OpenTransaction>> {
        lock(&self.0).clone()
    }

    /// Says whether the statement was one of the three, and has been run.
    pub async fn control(&self, state: &SessionState, statement: &Statement) -> Result<bool> {
        use ast::Statement::{Commit, Rollback, StartTransaction};
        let Statement::Statement(statement) = statement else {
            return Ok(false);
        };
        let commits = match &**statement {
            // Whichever level is asked for, it is serialisable.
            StartTransaction { statements, modes, .. }
                if statements.is_empty()
                    && modes
                        .iter()
                        .all(|it| matches!(it, ast::TransactionMode::IsolationLevel(_))) =>
            {
                return self.begin(state).map(|()| true);
            }
            Commit { chain: false, .. } => true,
            Rollback { chain: false, savepoint: None } => false,
            StartTransaction { .. } | Commit { .. } | Rollback { .. } => {
                return Err(Error::bad_input(format!(
                    "{statement:.60} isn't supported; only BEGIN, COMMIT and ROLLBACK are"
                )));
            }
            _ => return Ok(false),
        };
        let open =
            lock(&self.0).take().ok_or_else(|| Error::bad_input("no transaction is open"))?;
        let mut ended = Vec::from_iter(lock(&open.0).drain(..).map(|member| member.transaction));
        ended.retain(|transaction| has_changes(&transaction.context));
        // Two statements may both have been planned before either was run.
        let refusal = ended.get(1).filter(|_| commits).map(|_| second_table(&ended[0].context));
        for transaction in ended {
            match commits && refusal.is_none() {
                true => _ = transaction.commit().await?,
                false => transaction.rollback().await,
            }
        }
        refusal.map_or(Ok(true), Err)
    }

    fn begin(&self, state: &SessionState) -> Result<()> {
        if !SessionOptions::of(state.config_options()).idempotency_key.is_empty() {
            return Err(Error::bad_input(
                "a transaction can't have an idempotency key; one MERGE can",
            ));
        }
        match &mut *lock(&self.0) {
            Some(_) => Err(Error::bad_input("a transaction is open already")),
            none => {
                *none = Some(Arc::default());
                Ok(())
            }
        }
    }
}
