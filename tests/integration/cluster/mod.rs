//! Queries on a scheduler and executors that are processes of their own, on loopback.

mod answers;
mod losses;
mod program;
mod refusals;
mod servers;
mod shapes;
#[path = "../../../benches/speed/workload.rs"]
mod workload;
