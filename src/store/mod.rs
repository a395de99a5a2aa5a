//! A table's objects. A folder and a cloud's bucket each implement `Backend`, and the rest of the
//! crate sees only [`Store`].

mod backend;
mod clients;
mod cloud;
mod folder;
#[cfg(any(feature = "delta", feature = "iceberg"))]
mod foreign;
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
mod http;
mod jobs;
mod location;
mod objects;
mod retry;
mod secrets;
mod temporary;
mod upload;

pub use backend::{Claim, Probe};
#[cfg(test)]
pub use folder::{Disk, DiskOp, RealDisk};
pub use folder::{read_pin, staged_for, swap_pin};
#[cfg(any(feature = "delta", feature = "iceberg"))]
pub use foreign::Foreign;
pub use jobs::CONCURRENT_REQUESTS;
pub use location::Location;
pub use objects::Store;
pub use temporary::{is_temporary, mark_of};
pub use upload::Upload;
