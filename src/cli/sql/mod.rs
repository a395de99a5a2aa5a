//! The commands that run SQL, and the shell.

pub mod bundle;
pub mod column_types;
pub mod parameter;
pub mod query;
pub mod receipt;
pub mod runner;
pub mod script;
pub mod shell;
pub mod tables;
