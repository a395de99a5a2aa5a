//! `MERGE`, as three queries that are planned like any other: its source, the rows of its target that
//! it chooses, and the rows that it inserts.

mod clauses;
mod plans;
mod qualify;

pub use clauses::Merge;
