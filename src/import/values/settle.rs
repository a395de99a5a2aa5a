//! Chooses how a file writes numbers and dates, or says that it doesn't show.

use super::evidence::{Clues, MARKS, ORDERS, Sample};
use super::{Evidence, Ways};
use crate::error::{Error, Result};
use crate::import::{DecimalMark, ImportOptions};

/// What a file's form says about `1.234`, if none of its values do.
#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    /// It is JSON, whose numbers have one spelling.
    Plain,
    /// Its cells are separated by commas, so its fractions hardly are.
    Points,
    /// It has tabs or bars. Most such files have decimal points.
    MostlyPoints,
    /// It has semicolons, which is how files with decimal commas are saved.
    Unknown,
}

struct Choice {
    /// What each way is called.
    ways: [&'static str; 2],
    flags: &'static str,
    clues: fn(&Evidence) -> Option<&Clues>,
}

const MARK: Choice = Choice {
    ways: ["a decimal point", "a decimal comma"],
    flags: "--decimal-mark point or --decimal-mark comma",
    clues: Evidence::marks,
};

const ORDER: Choice = Choice {
    ways: ["the day first", "the month first"],
    flags: "--date-order dmy or --date-order mdy",
    clues: Evidence::orders,
};

/// Each with its name.
type Columns<'a> = [(String, &'a Evidence)];

/// Adds to `notes` each choice that changes what a value means.
pub fn settle(
    columns: &Columns<'_>,
    habit: Habit,
    options: &ImportOptions,
    notes: &mut Vec<String>,
) -> Result<Ways> {
    if let Some((name, date)) =
        columns.iter().find_map(|(name, seen)| Some((name, seen.short_year()?)))
    {
        return Err(Error::bad_input(format!(
            "column {name:?}: {date} seems to be a date without its century; say how to read it \
             with a flag such as --date-format %d/%m/%y, or keep it as text with --types"
        )));
    }
    let mark = match (habit, options.decimal_mark) {
        (Habit::Plain, _) => None,
        (_, Some(given)) => Some(given),
        _ => Some(MARK.make(columns, habit, notes)?.map_or(DecimalMark::Point, |way| MARKS[way])),
    };
    let order = match options.date_order {
        Some(given) => given,
        // Then the only such dates are like 01/01/2026.
        None => ORDERS[ORDER.make(columns, habit, notes)?.unwrap_or(0)],
    };
    Ok(Ways { mark, order: Some(order) })
}

impl Choice {
    /// `None` if nothing shows it, and the first way will do.
    fn make(
        &self,
        columns: &Columns<'_>,
        habit: Habit,
        notes: &mut Vec<String>,
    ) -> Result<Option<usize>> {
        let first = |pick: &dyn Fn(&Clues) -> &Option<Sample>| {
            columns.iter().find_map(|(name, evidence)| {
                Some(format!("column {name:?}: {}", pick((self.clues)(evidence)?).as_ref()?))
            })
        };
        let (open, leaning) = (first(&|clues| &clues.open), first(&|clues| &clues.leaning));
        let Self { ways: [one, other], flags, .. } = self;
        let mut shown = [0, 1].map(|way| first(&|clues| &clues.only[way]));
        // Between commas, only its own column can turn `1.250` into 1250. Another may hold lists.
        if habit == Habit::Points && shown[0].is_none() && shown[1].is_some() {
            shown[0] = first(&|clues| if clues.only[1].is_none() { &clues.leaning } else { &None });
        }
        let (way, shown) = match shown {
            [Some(this), Some(that)] => {
                return Err(Error::bad_input(format!(
                    "{this} has {one}, but {that} has {other}; give {flags}"
                )));
            }
            [Some(shown), None] => (0, shown),
            [None, Some(shown)] => (1, shown),
            [None, None] => {
                if let Some(value) = open.or(leaning.clone().filter(|_| habit == Habit::Unknown)) {
                    return Err(Error::bad_input(format!(
                        "{value} can be read with {one} or with {other}, and nothing else in the \
                         file settles it; give {flags}"
                    )));
                }
                let leaning = leaning.filter(|_| habit == Habit::MostlyPoints);
                notes.extend(
                    leaning.map(|value| format!("{value} is read with {one}; {flags} settles it")),
                );
                return Ok(None);
            }
        };
        if open.is_some() || way == 1 {
            notes.push(format!(
                "{shown} has {}, so the whole file is read that way",
                self.ways[way]
            ));
        }
        Ok(Some(way))
    }
}
