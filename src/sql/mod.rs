//! SQL with `AS OF`, over a DataFusion session that the user built.
//!
//! A statement goes through four steps. `clause` takes the version clauses out
//! of its tokens, and `parse` hangs each on its table in the syntax tree.
//! `relation` plans those tables as scans of one point. `bind` then pins every
//! ledger table in the plan and makes the checks that come before the first row. A
//! statement that writes also goes through `edit`, `merge`, `insert` or `copy`, and `write`.

mod assignment;
mod bind;
mod bundle;
mod clause;
mod clause_value;
mod command;
mod constraints;
mod copy;
mod create;
mod edit;
mod functions;
mod insert;
mod merge;
mod null_columns;
mod parse;
mod plan;
mod prepared;
mod properties;
mod query;
mod read_files;
mod receipt;
mod relation;
mod reload;
mod remote;
mod rewrite;
mod script;
mod session;
mod stale_tables;
mod stars;
mod statement;
mod tokens;
mod transaction;
mod transaction_catalog;
mod write;

pub use bundle::{BundleCheck, BundleOptions, BundleTrust};
pub use query::Query;
pub use receipt::{Receipt, ReceiptFile, ReceiptParameter, ReceiptPoint, ReceiptTable, Recording};
pub(crate) use remote::Remote;
pub use rewrite::{NamedPoint, Rewritten};
pub use session::SqlSession;
