//! The Python package. It converts arguments and results, and leaves all else to the library.

#![forbid(unsafe_code)]

mod batches;
mod codec;
mod errors;
mod filter;
mod foreign;
#[path = "../../src/engine/forward.rs"]
mod forward;
mod logging;
mod options;
mod outgoing;
mod point;
mod provider;
mod reader;
mod records;
mod rows;
mod runtime;
mod snapshot;
mod source;
mod sql;
mod table;
mod transaction;
mod trust;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        batches::{Batches, Changes, Query, Scan},
        filter::Between,
        point::PyPoint,
        snapshot::Snapshot,
        sql::sql,
        table::Table,
        transaction::Transaction,
    };

    #[pymodule_init]
    fn start(module: &Bound<'_, PyModule>) -> PyResult<()> {
        super::logging::install();
        module.setattr("__version__", env!("CARGO_PKG_VERSION"))
    }
}
