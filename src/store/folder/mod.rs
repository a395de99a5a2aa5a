//! A local folder as an object store whose writes survive a power cut.
//!
//! `LocalFileSystem` never syncs, and reads each file in two or three trips to a
//! blocking thread. This does only what a table asks of a store.

mod backend;
mod disk;
mod durable;
mod files;
mod listing;
mod objects;
mod pin;

#[cfg(test)]
pub use disk::DiskOp;
pub use disk::{Disk, RealDisk};
pub use durable::staged_for;
pub use files::{Folder, read_range, store_error};
pub use pin::{read_pin, swap_pin};
