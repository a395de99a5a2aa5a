//! Taking rows out and changing them. Deletes, updates, merges, upserts, overwrites and reverts all
//! go through here, and differ only in their [`EditPlan`].
//!
//! A plan chooses rows by position. They are hidden by deletion marks, or their segments are
//! written again, and new rows are added at the end. If another writer gets in first, the plan is
//! asked again, but only about the segments that are new.

mod additions;
mod choice;
mod max_deletes;
mod plan;
mod removal;
mod run;
mod target;
mod values;

pub use max_deletes::MaxDeletes;
pub use plan::{Chosen, EditPlan, Fate, Matching, chosen_columns};
pub use removal::Removal;
pub use run::Edit;
pub use target::Target;
