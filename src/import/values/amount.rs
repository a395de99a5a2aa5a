//! Numbers as people and banks write them, such as `−1 234,5`, `($750.00)` and `12,50-`.

use crate::import::DecimalMark;

/// What may stand between thousands, beside the mark that isn't the decimal one.
const SEPARATORS: [char; 8] = [',', '.', ' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];
const MINUS: [char; 2] = ['-', '−'];

/// Any three capitals won't do, since `ABC 123` and `100 PCS` are no amounts.
const CURRENCIES: &str = "$ € £ ¥ ￥ ₹ ₩ ₽ ₺ ₪ ₫ ₱ ₴ ₦ ฿ US$ A$ AU$ C$ CA$ HK$ MX$ NZ$ R$ S$ \
    kr kr. Fr. zł Kč AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EUR GBP HKD HUF IDR ILS INR \
    JPY KRW MXN MYR NOK NZD PLN RON RUB SAR SEK SGD THB TWD UAH USD ZAR";

pub struct Amount<'a> {
    sign: &'static str,
    /// With their separators and their decimal mark.
    digits: &'a str,
    pub currency: Option<&'a str>,
    /// Whether its sign is a pair of brackets, or stands behind it or apart.
    pub has_odd_sign: bool,
}

fn is_currency_letter(letter: char) -> bool {
    !letter.is_ascii_digit() && !letter.is_whitespace() && !"()+-−".contains(letter)
}

/// A currency at either end of `text`, and the rest.
fn split_currency(text: &str) -> Option<(&str, &str)> {
    let (after, before) =
        (text.trim_start_matches(is_currency_letter), text.trim_end_matches(is_currency_letter));
    let (first, last) = (&text[..text.len() - after.len()], &text[before.len()..]);
    // The point of `$.50` belongs to the number.
    let without_point = first.strip_suffix('.').map(|first| (first, &text[first.len()..]));
    let mut splits = [(first, after), (last, before)].into_iter().chain(without_point);
    splits.find(|&(sign, rest)| {
        // `SEK1` is more likely a code.
        let is_code = || {
            sign.len() == 3
                && sign.bytes().all(|it| it.is_ascii_uppercase())
                && rest.bytes().all(|it| it.is_ascii_digit())
        };
        !sign.is_empty() && CURRENCIES.split(' ').any(|known| known == sign) && !is_code()
    })
}

impl<'a> Amount<'a> {
    /// Takes off any sign and any currency, which may stand in either order.
    pub fn split(text: &'a str) -> Self {
        let mut amount = Self { sign: "", digits: text, currency: None, has_odd_sign: false };
        loop {
            let rest = amount.digits;
            let signed = if amount.sign.is_empty() { rest } else { "" };
            let bracketed = || signed.strip_prefix('(')?.strip_suffix(')');
            if let (None, Some((currency, inner))) = (amount.currency, split_currency(rest)) {
                (amount.currency, amount.digits) = (Some(currency), inner.trim());
            } else if amount.currency.is_some() && rest == "-" {
                // That is how a spreadsheet's accounting format shows zero.
                amount.digits = "0";
            } else if let Some(whole) = rest.strip_suffix(",-").or(rest.strip_suffix(".-")) {
                // In `12,-` the dash stands for no cents.
                amount.digits = whole;
            } else if let Some(inner) = signed.strip_prefix(MINUS) {
                (amount.sign, amount.digits) = ("-", inner.trim_start());
                amount.has_odd_sign = amount.digits != inner;
            } else if let Some(inner) = signed.strip_prefix('+') {
                (amount.sign, amount.digits) = ("+", inner);
            } else if let Some(inner) = bracketed().or(signed.strip_suffix(MINUS)) {
                (amount.sign, amount.digits, amount.has_odd_sign) = ("-", inner.trim(), true);
            } else if let Some(inner) = signed.strip_suffix('+') {
                (amount.digits, amount.has_odd_sign) = (inner.trim_end(), true);
                amount.sign = "+";
            } else {
                return amount;
            }
        }
    }

    /// Spelled for [`Number::parse`](super::number::Number::parse).
    pub fn respelled(&self, mark: DecimalMark) -> Option<String> {
        let mark = if mark == DecimalMark::Comma { ',' } else { '.' };
        let is_start =
            |first: char| first.is_ascii_digit() || (first == mark && self.currency.is_some());
        if !self.digits.starts_with(is_start) {
            return None;
        }
        let (whole, fraction) = match self.digits.split_once(mark) {
            Some((_, "")) => return None,
            Some((whole, fraction)) => (whole, format!(".{fraction}")),
            None => (self.digits, String::new()),
        };
        let groups: Vec<_> = match whole.chars().find(|c| SEPARATORS.contains(c)) {
            Some(separator) => Some(whole.split(separator).collect::<Vec<_>>())
                .filter(|groups| are_thousands(groups, separator))?,
            None => vec![whole],
        };
        // A whole number with a plus is taken for a code, but not beside a currency.
        let sign = if self.sign == "+" && self.currency.is_some() { "" } else { self.sign };
        Some(format!("{sign}{}{fraction}", groups.concat()))
    }

    /// `(3)` may be a footnote, `1990-` a span of years, and `(0.045)` a standard error.
    /// Money has a currency, or an odd sign on cents or thousands.
    pub fn is_money(&self, places: usize) -> bool {
        let has_thousands = places == 0 && self.digits.contains(SEPARATORS);
        self.currency.is_some() || (self.has_odd_sign && (places == 2 || has_thousands))
    }

    /// Whether its groups could be a list, as those of `101,102,103` could. `None` without groups.
    pub fn could_be_triples(&self) -> Option<bool> {
        let mut groups = self.digits.split([',', ' ']);
        let is_triple =
            |group: &str| group.len() == 3 && group.parse::<u16>().is_ok_and(|it| it > 99);
        let is_bare = self.sign.is_empty() && self.currency.is_none();
        self.digits.contains([',', ' ']).then(|| is_bare && groups.all(is_triple))
    }

    /// If it could be a list of two whole numbers, as `4,15` could, the digits of the second.
    pub fn as_list(&self) -> Option<usize> {
        let is_item = |item: &str| !item.starts_with('0') && item.parse::<u64>().is_ok();
        let (first, second) = self.digits.split_once(',')?;
        let is_bare = self.sign.is_empty() && self.currency.is_none();
        (is_bare && is_item(first) && is_item(second)).then_some(second.len())
    }
}

fn are_thousands(groups: &[&str], separator: char) -> bool {
    let [first, middle @ .., last] = groups else {
        return false;
    };
    let are_of = |size| first.len() <= size && middle.iter().all(|group| group.len() == size);
    // In India it is 12,34,567.
    (are_of(3) || (separator == ',' && are_of(2)))
        && last.len() == 3
        && !first.starts_with('0')
        && groups.iter().flat_map(|group| group.bytes()).all(|byte| byte.is_ascii_digit())
}

/// Phone numbers and IP addresses could be amounts, but not if a whole column has one shape.
/// Gives a number for the shape, or 0 for an amount.
pub fn shape_as_code(text: &str) -> u8 {
    let is_address =
        text.split('.').count() == 4 && text.split('.').all(|group| group.parse::<u8>().is_ok());
    let is_phone = text.matches(' ').count() > 1
        && text.chars().all(|c| c.is_ascii_digit() || " +".contains(c));
    match u8::try_from(text.len()) {
        _ if is_address => 1,
        Ok(length) if is_phone => length,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::super::number::Number;
    use super::*;

    #[test]
    fn each_spelling_gives_its_number_with_each_mark() {
        for (text, with_point, with_comma) in [
            ("1,234", Some("1234"), Some("1.234")),
            ("−1\u{202f}234,5", None, Some("-1234.5")),
            ("1'234.50", Some("1234.50"), None),
            ("1.234.567", None, Some("1234567")),
            ("12,34,567.8", Some("1234567.8"), None),
            ("0,123", None, Some("0.123")),
            ("1234,567", None, Some("1234.567")),
            ("1,5E+03", None, Some("1.5E+03")),
            ("1,2,3", None, None),
            ("1 234,567.8", None, None),
            ("1,", None, None),
            ("$ (1,750.00)", Some("-1750.00"), None),
            ("-$9.00", Some("-9.00"), None),
            ("$-9.00", Some("-9.00"), None),
            ("+$9", Some("9"), Some("9")),
            ("$.50", Some(".50"), None),
            ("$ -", Some("0"), Some("0")),
            ("12,50- €", None, Some("-12.50")),
            ("12,50 EUR-", None, Some("-12.50")),
            ("Fr. 12.-", Some("12"), Some("12")),
            ("12,-", Some("12"), Some("12")),
            ("12,- €", Some("12"), Some("12")),
            ("(-5.00)", None, None),
            ("-5.00-", None, None),
            ("$5 €", None, None),
            ("ABC 123", None, None),
            ("40,00+", None, Some("+40.00")),
            ("SEK1", None, None),
            ("$", None, None),
        ] {
            let read = |mark| {
                Amount::split(text).respelled(mark).filter(|plain| Number::parse(plain).is_some())
            };
            let found = [DecimalMark::Point, DecimalMark::Comma].map(read);
            assert_eq!(found.each_ref().map(Option::as_deref), [with_point, with_comma], "{text}");
        }
    }
}
