//! The Python package. It converts arguments and results, and leaves all else to the library.

#![forbid(unsafe_code)]

mod audit;
mod batches;
mod codec;
mod display;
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
mod receipts;
mod records;
mod rows;
mod runtime;
mod session;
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
        audit::{check_proof, keygen, report, salvage, verify},
        batches::{Batches, Changes, Query, Scan},
        filter::Between,
        point::PyPoint,
        receipts::{bundle, check_bundle, reproduce},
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
