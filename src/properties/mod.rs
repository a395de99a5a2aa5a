//! The properties that writers act on. All others are the user's own notes.

pub mod column_list;
mod known;
mod renames;

pub use known::{
    CHECK, KNOWN, MIRROR, PERSONAL, PRIMARY_KEY, PRIMARY_KEY_NAME, TableProperties, can_have_bloom,
    check_attribution,
};
pub use renames::follow_renames;
