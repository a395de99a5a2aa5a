//! Talking to a person: messages, progress and Ctrl-C.

pub mod escape;
pub mod interrupt;
pub mod progress;
pub mod stderr;
pub mod subscriber;
