//! Taking rows out and changing them. Only the segments that hold such rows are written again.

mod chosen;
mod rewrite;
mod target;

pub use rewrite::edit;
pub use target::Target;
