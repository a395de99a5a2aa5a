//! The sum of a column so far, and how unlikely it is that a number equals it by chance.

/// A total of rounded amounts may be off by half of their last place for each, and this in all.
const MAX_PLACES_OFF: f64 = 5.0;
/// Amounts of both signs keep coming back to any sum, so a match proves little after so many.
const MAX_MIXED_ADDENDS: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    /// It is about the sum or the mean.
    Rough,
    /// It repeats a number, or goes on as 10, 20 and 30 do.
    Trivial,
    Small,
    Telling,
    Certain,
}

#[derive(Clone, Copy, Default)]
pub struct Sum {
    total: f64,
    /// How many values were not zero, and the last two of those.
    addends: u64,
    last: [f64; 2],
    /// Whether any was positive, and whether any was negative.
    signs: [bool; 2],
}

fn is_near(value: f64, other: f64, share: f64) -> bool {
    (value - other).abs() <= value.abs().max(1e-3) * share
}

impl Sum {
    #[inline]
    pub fn add(&mut self, value: f64) {
        if value != 0.0 && value.is_finite() {
            (self.total, self.addends) = (self.total + value, self.addends + 1);
            self.last = [self.last[1], value];
            self.signs[usize::from(value < 0.0)] = true;
        }
    }

    /// For the first value that was added, or the last.
    pub fn without(self, value: f64, is_last: bool) -> Self {
        if value == 0.0 || !value.is_finite() {
            return self;
        }
        let last = if is_last { [0.0, self.last[0]] } else { self.last };
        Self { total: self.total - value, addends: self.addends - 1, last, ..self }
    }

    #[inline]
    pub fn matched_midway_by(&self, value: f64) -> Option<Match> {
        let is_close = (value - self.total).abs() <= MAX_PLACES_OFF && value != 0.0;
        let is_mixed = self.signs == [true; 2];
        (is_close && !(is_mixed && self.addends > MAX_MIXED_ADDENDS)).then_some(())?;
        self.matched_by(value, if is_mixed || self.addends < 3 { 5 } else { 4 })
    }

    /// Subtotals among the other rows double their sum.
    pub fn matched_at_an_end_by(&self, value: f64) -> Option<Match> {
        let halved = Self { total: self.total / 2.0, ..*self };
        let with_subtotals = || halved.matched_by(value, 5).filter(|&it| it == Match::Certain);
        let mean = self.total / self.addends as f64;
        let is_rough =
            self.addends > 1 && [self.total, mean].iter().any(|&it| is_near(value, it, 0.02));
        let exact = self.matched_by(value, if self.addends < 3 { 5 } else { 4 });
        exact.or_else(with_subtotals).or(is_rough.then_some(Match::Rough))
    }

    /// An exact match of so many digits is certain.
    fn matched_by(&self, value: f64, certain_digits: usize) -> Option<Match> {
        let is_exact = is_near(value, self.total, 1e-10);
        let place = if is_near(self.total, self.total.round(), 1e-10) { 1.0 } else { 0.01 };
        let off = place * (self.addends as f64 / 2.0).min(MAX_PLACES_OFF);
        let is_rounded = value.abs() >= 1e3 * place && (value - self.total).abs() <= off;
        if value == 0.0 || !value.is_finite() || !(is_exact || is_rounded) {
            return None;
        }
        let digits = format!("{:.12e}", value.abs());
        let digits = digits.split('e').next()?.trim_end_matches('0').len() - 1;
        let goes_on =
            [1.5, 2.0, 3.0].iter().any(|times| is_near(value, self.last[1] * times, 1e-3));
        Some(match self.addends {
            1 if !is_exact => return None,
            1 => Match::Trivial,
            2 if goes_on => Match::Trivial,
            _ if is_exact && digits >= certain_digits => Match::Certain,
            3.. if value.abs() >= 10.0 || digits > 1 => Match::Telling,
            _ if value.abs() >= 100.0 || digits > 2 => Match::Telling,
            _ => Match::Small,
        })
    }
}
