//! A number as it is written, and which types can hold it unchanged.

use std::fmt::LowerExp;
use std::str::FromStr;

use arrow::array::ArrowNativeTypeOp;

/// `-12.50e3`, in its parts.
pub struct Number<'a> {
    text: &'a str,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: Option<i16>,
}

#[inline]
fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

impl<'a> Number<'a> {
    /// Only a number as programs write it. `amount` has the others.
    #[inline]
    pub fn parse(text: &'a str) -> Option<Self> {
        let (whole, rest) = match text.as_bytes() {
            [b'-' | b'+', unsigned @ ..] | unsigned => split_digits(unsigned),
        };
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', exponent @ ..] => Some(str::from_utf8(exponent).ok()?.parse().ok()?),
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { text, whole, fraction, exponent })
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.iter().chain(self.fraction).copied()
    }

    fn significant(&self) -> impl Iterator<Item = u8> {
        let (before, after) = self.places();
        self.digits().skip_while(|&digit| digit == b'0').take((before + after) as usize)
    }

    /// `00123`, `+4420` and `2310009E13` are codes more often than they are amounts.
    pub fn looks_like_code(&self) -> bool {
        let is_signed_whole = self.text.starts_with('+') && self.whole.len() + 1 == self.text.len();
        let is_like_hex = self.has_exponent() && self.whole.len() > 1 && self.fraction.is_empty();
        is_signed_whole || is_like_hex || matches!(self.whole, [b'0', _, ..])
    }

    /// `1.23457E+11` is what a spreadsheet leaves of a long whole number.
    pub fn looks_rounded(&self) -> bool {
        self.fraction.len() > 3
            && self
                .exponent
                .is_some_and(|exponent| i64::from(exponent) > self.fraction.len() as i64)
    }

    /// How many digits follow its point, zeros included.
    pub fn written_scale(&self) -> usize {
        self.fraction.len()
    }

    pub fn has_point(&self) -> bool {
        self.text.as_bytes().contains(&b'.')
    }

    /// Whether its point could stand between thousands, as in `1.234`.
    pub fn could_be_thousands(&self) -> bool {
        self.fraction.len() == 3 && matches!(self.whole, [b'1'..=b'9', rest @ ..] if rest.len() < 3)
    }

    pub fn has_exponent(&self) -> bool {
        self.exponent.is_some()
    }

    /// How many digits it needs before the decimal point and after it.
    pub fn places(&self) -> (i64, i64) {
        let leading = self.digits().take_while(|&digit| digit == b'0').count();
        if leading == self.whole.len() + self.fraction.len() {
            return (0, 0);
        }
        let trailing = self.digits().rev().take_while(|&digit| digit == b'0').count();
        let exponent = i64::from(self.exponent.unwrap_or(0));
        (
            self.whole.len() as i64 - leading as i64 + exponent,
            self.fraction.len() as i64 - trailing as i64 - exponent,
        )
    }

    /// The number times ten to the `scale`, if that is whole and has at most `precision` digits.
    pub fn scaled<N: ArrowNativeTypeOp>(&self, precision: u8, scale: i8) -> Option<N> {
        let ((before, after), ten) = (self.places(), N::usize_as(10));
        let zeros = u32::try_from(i64::from(scale) - after).ok()?;
        if before + i64::from(scale) > i64::from(precision) {
            return None;
        }
        let digits = self.significant().map(|digit| N::usize_as(usize::from(digit - b'0')));
        let value =
            digits.fold(N::ZERO, |value, digit| value.mul_wrapping(ten).add_wrapping(digit));
        let value = value.mul_wrapping(ten.pow_wrapping(zeros));
        Some(if self.text.starts_with('-') { value.neg_wrapping() } else { value })
    }

    pub fn fits_f64(&self) -> bool {
        // Any 15 digits come back from a double, away from the ends of its range.
        let is_short = self.whole.len() + self.fraction.len() <= 15;
        (is_short && self.exponent.unwrap_or(0).unsigned_abs() < 290) || self.survives::<f64>()
    }

    /// Whether the nearest float, printed to as many digits, is this number again.
    pub fn survives<F: FromStr + LowerExp>(&self) -> bool {
        let (before, after) = self.places();
        let Ok(count @ 1..=800) = usize::try_from(before + after) else {
            return before + after == 0;
        };
        let is_this = |printed: String| {
            Number::parse(&printed).is_some_and(|again| {
                again.places() == (before, after) && again.significant().eq(self.significant())
            })
        };
        // The shortest digits that tell a float from its neighbours needn't be the nearest.
        let is_printed =
            |float: F| is_this(format!("{float:e}")) || is_this(format!("{float:.*e}", count - 1));
        self.text.parse().is_ok_and(is_printed)
    }
}

pub fn is_nan(text: &str) -> bool {
    // `Nan` is a name.
    matches!(text, "NaN" | "nan" | "NAN")
}

pub fn is_infinite(text: &str) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    unsigned.eq_ignore_ascii_case("inf") || unsigned.eq_ignore_ascii_case("infinity")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_double_is_chosen_only_if_it_gives_the_digits_back() {
        for (text, fits) in [
            ("0.1", true),
            ("-0.0", true),
            ("0.30000000000000004", true),
            ("0.10000000000000001", true),
            ("1.500000000000000000000", true),
            ("1e308", true),
            ("5.960464477539063e-08", true),
            ("9007199254740992", true),
            ("9007199254740993", false),
            ("12345678901234567.89", false),
            ("1e309", false),
            ("1e-400", false),
            ("1e-32768", false),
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

    #[test]
    fn scaling_is_exact_or_refused() {
        let scaled = |text| Number::parse(text).unwrap().scaled::<i32>(4, 2);
        assert_eq!(
            ["-99.99", "0.050", "1e1", "0", "100", "0.001", "1e300"].map(scaled),
            [Some(-9999), Some(5), Some(1000), Some(0), None, None, None]
        );
    }
}
