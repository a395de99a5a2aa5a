//! Tells the user what was passed over or assumed, once however many files it holds for.

use std::fmt::Display;

/// Past this, a wide or dirty input would only bury the outcome.
const MAX_NOTES: usize = 30;

#[derive(Clone, Default)]
pub struct Notices {
    /// Each with the first file that it is about, and how many more.
    notices: Vec<(String, String, u64)>,
    left_out: u64,
}

impl Notices {
    pub fn add(&mut self, file: impl Display, notices: impl IntoIterator<Item = String>) {
        for note in notices {
            match self.notices.iter().position(|(known, ..)| *known == note) {
                Some(known) => self.notices[known].2 += 1,
                None if self.notices.len() < MAX_NOTES => {
                    self.notices.push((note, file.to_string(), 0))
                }
                None => self.left_out += 1,
            }
        }
    }

    pub fn tell(&self, say: fn(String)) {
        for (note, file, more) in &self.notices {
            say(if *more == 0 {
                format!("{file}: {note}")
            } else {
                format!("{file} and {more} more: {note}")
            });
        }
        if self.left_out > 0 {
            say(format!("and {} more of that kind", self.left_out));
        }
    }
}
