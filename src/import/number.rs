//! A number as it is written, and which types can hold it unchanged.

use std::fmt::LowerExp;
use std::str::FromStr;

/// `-12.50e3`, in its parts.
pub struct Number<'a> {
    text: &'a str,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let number = Self { text, whole, fraction, exponent: exponent.into() };
        let valid =
            whole.len() + fraction.len() > 0 && number.digits().all(|digit| digit.is_ascii_digit());
        valid.then_some(number)
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    /// `00123` and `+4420` are codes more often than they are amounts.
    pub fn looks_like_code(&self) -> bool {
        self.text.starts_with('+') || (self.whole.len() > 1 && self.whole.starts_with('0'))
    }

    pub fn has_exponent(&self) -> bool {
        self.text.contains(['e', 'E'])
    }

    /// How many digits it needs before the decimal point and after it.
    pub fn places(&self) -> (i64, i64) {
        let leading = self.digits().take_while(|&digit| digit == b'0').count();
        if leading == self.whole.len() + self.fraction.len() {
            return (0, 0);
        }
        let trailing = self.digits().rev().take_while(|&digit| digit == b'0').count();
        (
            self.whole.len() as i64 - leading as i64 + self.exponent,
            self.fraction.len() as i64 - trailing as i64 - self.exponent,
        )
    }

    pub fn fits_f64(&self) -> bool {
        // Any 15 digits come back from a double, away from the ends of its range.
        (self.whole.len() + self.fraction.len() <= 15 && self.exponent.abs() < 290)
            || self.survives::<f64>()
    }

    /// Whether the nearest float, printed to as many digits, is this number again.
    pub fn survives<F: FromStr + LowerExp>(&self) -> bool {
        let (before, after) = self.places();
        let Ok(count @ 1..=800) = usize::try_from(before + after) else {
            return before + after == 0;
        };
        let printed = self.text.parse::<F>().map(|float| format!("{float:.*e}", count - 1));
        printed.is_ok_and(|printed| {
            Number::parse(&printed).is_some_and(|again| {
                again.places() == (before, after)
                    && again.significant(count).eq(self.significant(count))
            })
        })
    }

    fn significant(&self, count: usize) -> impl Iterator<Item = u8> {
        self.digits().skip_while(|&digit| digit == b'0').take(count)
    }
}

/// NaN or an infinity.
pub fn is_non_finite(text: &str) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    text.eq_ignore_ascii_case("nan")
        || ["inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_is_trusted_only_with_digits_that_it_gives_back() {
        for (text, fits) in [
            ("0.1", true),
            ("-0.0", true),
            ("0.30000000000000004", true),
            ("0.10000000000000001", true),
            ("1.500000000000000000000", true),
            ("1e308", true),
            ("9007199254740992", true),
            ("9007199254740993", false),
            ("12345678901234567.89", false),
            ("1e309", false),
            ("1e-400", false),
        ] {
            assert_eq!(Number::parse(text).unwrap().fits_f64(), fits, "{text}");
        }
    }

    #[test]
    fn places_leave_out_zeros_that_carry_nothing() {
        let places = |text| Number::parse(text).unwrap().places();
        assert_eq!(
            [places("012.50"), places("0.05"), places("1.5e3"), places("0.00")],
            [(2, 1), (-1, 2), (4, -2), (0, 0)]
        );
        assert!(
            ["", "-", ".", "1e", "1.2.3", "1,5", "0x10"]
                .iter()
                .all(|text| Number::parse(text).is_none())
        );
    }
}
