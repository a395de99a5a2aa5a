//! The `sql` and `reproduce` commands, and the shell.

pub mod column_types;
pub mod parameter;
pub mod query;
pub mod receipt;
pub mod runner;
pub mod script;
pub mod shell;
pub mod tables;
