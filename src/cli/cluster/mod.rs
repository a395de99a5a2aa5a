//! The `cluster` commands. Without the cargo feature `cluster` they are only there to say so.

#[cfg(not(feature = "cluster"))]
mod absent;
mod args;
#[cfg(feature = "cluster")]
mod cores;
#[cfg(feature = "cluster")]
mod servers;

#[cfg(not(feature = "cluster"))]
pub use absent::{attach, run};
pub use args::Cluster;
#[cfg(feature = "cluster")]
pub use servers::{attach, run};
