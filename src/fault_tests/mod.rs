//! Every operation, tried against every way in which its store can fail.
//!
//! These tests lie inside the crate because they hand a folder a disk of their own.

mod disk;
mod failures;
mod faults;
mod links;
mod objects;
mod operations;
mod power;
