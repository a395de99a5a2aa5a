//! Chooses how a file writes numbers and dates, or says that nothing shows it.

use super::Profile;
use super::locale::Locale;
use super::profile::{MARKS, ORDERS};
use super::samples::{Sample, Samples};
use crate::error::{Error, Result};
use crate::import::observed_schema::ObservedFields;
use crate::import::read_options::ReadOptions;
use crate::import::recorded_settings::Setting;
use crate::import::{DateOrder, DecimalMark};

const MARK_FLAGS: &str = "--decimal-mark point or --decimal-mark comma";

/// What was worked out about one file.
#[derive(Default)]
pub struct Findings {
    /// For the user.
    pub notices: Vec<String>,
    /// For the ledger.
    pub settings: Vec<Setting>,
}

struct Choice {
    /// What each way is called.
    locale: [&'static str; 2],
    flags: &'static str,
    clues: fn(&Profile) -> Option<&Samples>,
    /// The way of all earlier loads of such files, if they had one.
    earlier: Option<usize>,
    /// Whether `1.234` is a fraction unless something says otherwise.
    expects_points: bool,
}

/// Each with its name.
type Columns<'a> = [(String, &'a Profile)];

/// Where values come from.
#[derive(Clone, Copy)]
pub struct Origin {
    /// Its place among the files of the append.
    pub file: usize,
    /// For CSV, which alone has several spellings of numbers: its delimiter, and its width.
    pub cells: Option<(u8, usize)>,
}

/// Settles the ways of one file, and takes its values in them.
pub fn infer_locale(
    seen: &mut ObservedFields,
    Origin { file, cells }: Origin,
    rules: &ReadOptions,
    findings: &mut Findings,
) -> Result<Locale> {
    let (columns, words) = (seen.leaves(), &rules.parsing);
    check_centuries(&columns)?;
    let mark = cells.map(|cells| choose_mark(&columns, cells, rules, findings));
    let markers = || columns.iter().flat_map(|(_, profile)| &profile.markers);
    let has_null = |is_quoted| {
        markers().any(|it| it.is_quoted == is_quoted && words.is_given_null(&it.first.text))
    };
    let locale = Locale {
        mark: mark.transpose()?,
        order: Some(choose_order(&columns, rules, findings)?),
        quotes_make_text: has_null(false) && has_null(true),
    };
    let quotes_all = columns.iter().any(|(_, profile)| profile.quotes_numbers);
    seen.for_each_leaf(&mut |profile| {
        profile.fix(file, locale, |marker| match &marker.first.text[..] {
            null if words.is_given_null(null) => marker.is_quoted && locale.quotes_make_text,
            text => (marker.is_quoted && !quotes_all) || (rules.keeps_markers && !text.is_empty()),
        })
    });
    for (name, profile) in seen.leaves() {
        findings.notices.extend(profile.surprise().map(|it| format!("column {name:?} {it}")));
        if !profile.data_type().is_string() {
            let markers = profile.markers.iter().map(|marker| &marker.first.text);
            let markers = markers.filter(|text| !text.is_empty() && !words.is_given_null(text));
            findings.settings.extend(markers.cloned().map(Setting::NullMarker));
            let currencies = profile.currencies.iter().map(|currency| currency.text.clone());
            findings.settings.extend(currencies.map(Setting::Currency));
        }
    }
    Ok(locale)
}

fn check_centuries(columns: &Columns<'_>) -> Result<()> {
    let found = columns.iter().find_map(|(name, seen)| Some((name, seen.short_year()?)));
    found.map_or(Ok(()), |(name, date)| {
        Err(Error::bad_input(format!(
            "column {name:?}: {date} seems to be a date without its century; say how to read it \
             with a flag such as --date-format %d/%m/%y, or keep it as text with --types"
        )))
    })
}

fn choose_mark(
    columns: &Columns<'_>,
    (delimiter, width): (u8, usize),
    rules: &ReadOptions,
    findings: &mut Findings,
) -> Result<DecimalMark> {
    if let Some(given) = rules.options.decimal_mark {
        return Ok(given);
    }
    let earlier = rules.recorded.mark(delimiter);
    let choice = Choice {
        locale: ["a decimal point", "a decimal comma"],
        flags: MARK_FLAGS,
        clues: Profile::marks,
        earlier: MARKS.iter().position(|&mark| Some(mark) == earlier),
        // Cells that are separated by commas hardly have decimal ones.
        expects_points: delimiter == b',' && width > 1 && !rules.recorded.has_decimal_commas(),
    };
    let mark = choice.make(columns, &mut findings.notices)?.map(|way| MARKS[way]);
    if mark == Some(DecimalMark::Comma) && delimiter != b';' {
        check_lists(columns, delimiter, earlier)?;
    }
    check_triples(columns)?;
    findings.settings.extend(mark.map(Setting::DecimalMark));
    Ok(mark.unwrap_or(DecimalMark::Point))
}

/// Refuses a new column of numbers that rests only on values such as `101,102,103`.
fn check_triples(columns: &Columns<'_>) -> Result<()> {
    let is_settled = columns.iter().any(|(_, it)| it.marks().is_some_and(|it| it.has_thousands));
    let mut new = columns.iter().filter(|(_, profile)| profile.known.is_none() && !is_settled);
    let found = new.find_map(|(name, profile)| Some((name, profile.marks()?.triples.as_ref()?)));
    found.map_or(Ok(()), |(name, value)| {
        Err(Error::bad_input(format!(
            "column {name:?}: {value} could be a list or a number; give {MARK_FLAGS} to read \
             numbers, or keep it as text with --types"
        )))
    })
}

/// Refuses decimal commas that rest only on values such as `4,15`.
fn check_lists(columns: &Columns<'_>, delimiter: u8, earlier: Option<DecimalMark>) -> Result<()> {
    let with_commas = || {
        columns.iter().filter_map(|(name, profile)| {
            let clues = profile.marks()?;
            Some((name, profile, clues, clues.only[1].as_ref()?))
        })
    };
    let are_numbers = with_commas().any(|(_, profile, clues, _)| {
        clues.rules_out_lists
            || (profile.known.is_some() && earlier != Some(DecimalMark::Point))
            || (delimiter != b',' && clues.list_shapes == 1 << 2)
    });
    with_commas().next().filter(|_| !are_numbers).map_or(Ok(()), |(name, .., value)| {
        Err(Error::bad_input(format!(
            "column {name:?}: {value} could be a list or a decimal; give --decimal-mark comma to \
             read numbers, or --decimal-mark point to keep such text"
        )))
    })
}

fn choose_order(
    columns: &Columns<'_>,
    rules: &ReadOptions,
    findings: &mut Findings,
) -> Result<DateOrder> {
    if let Some(given) = rules.options.date_order {
        return Ok(given);
    }
    let choice = Choice {
        locale: ["the day first", "the month first"],
        flags: "--date-order dmy or --date-order mdy",
        clues: Profile::orders,
        earlier: ORDERS.iter().position(|&order| Some(order) == rules.recorded.order()),
        expects_points: false,
    };
    let order = choice.make(columns, &mut findings.notices)?.map(|way| ORDERS[way]);
    let of_format = rules.parsing.date_format.as_ref().and_then(|format| format.order);
    findings.settings.extend(order.or(of_format).map(Setting::DateOrder));
    // Without one, the only such dates are like 01/01/2026.
    Ok(order.unwrap_or(DateOrder::DayFirst))
}

impl Choice {
    /// `None` if no value depends on it.
    fn make(&self, columns: &Columns<'_>, notices: &mut Vec<String>) -> Result<Option<usize>> {
        let first = |pick: &dyn Fn(&Samples) -> &Option<Sample>| {
            columns.iter().find_map(|(name, profile)| {
                Some(format!("column {name:?}: {}", pick((self.clues)(profile)?).as_ref()?))
            })
        };
        let (open, leaning) = (first(&|clues| &clues.open), first(&|clues| &clues.leaning));
        let Self { locale: [one, other], flags, .. } = self;
        let mut shown = [0, 1].map(|way| first(&|clues| &clues.only[way]));
        // Between commas, only its own column can turn `1.250` into 1250. Another may hold lists.
        if self.expects_points && shown[0].is_none() && shown[1].is_some() {
            shown[0] = first(&|clues| if clues.only[1].is_none() { &clues.leaning } else { &None });
        }
        let is_open = open.is_some();
        let (way, shown) = match (shown, open.or(leaning), self.earlier) {
            ([Some(this), Some(that)], ..) => {
                return Err(Error::bad_input(format!(
                    "{this} has {one}, but {that} has {other}; give {flags}"
                )));
            }
            ([Some(shown), None], ..) => (0, shown),
            ([None, Some(shown)], ..) => (1, shown),
            (_, None, _) => return Ok(None),
            _ if self.expects_points && !is_open => return Ok(Some(0)),
            (_, Some(value), Some(way)) => {
                notices.push(format!(
                    "{value} is read with {}, as earlier loads were",
                    self.locale[way]
                ));
                return Ok(Some(way));
            }
            (_, Some(value), None) => {
                return Err(Error::bad_input(format!(
                    "{value} can be read with {one} or with {other}, and nothing else in the file \
                     or in earlier loads settles it; give {flags}"
                )));
            }
        };
        if is_open || way == 1 || self.earlier == Some(1) {
            notices.push(format!(
                "{shown} has {}, so the whole file is read that way",
                self.locale[way]
            ));
        }
        Ok(Some(way))
    }
}
