//! Values that fit their column, but may not mean what it would make of them.

use std::collections::BTreeSet;

use super::Profile;
use super::locale::NULL_MARKERS;
use super::profile::Marker;
use super::samples::Sample;
use crate::error::{Error, Result};
use crate::import::input::Input;
use crate::import::observed_schema::ObservedFields;
use crate::import::read_options::ReadOptions;

type Ambiguity<'a> = (&'a str, &'a Sample, String);

/// `seen` is of all the `inputs` together, since they share their columns' types.
pub fn check_ambiguities(
    seen: &ObservedFields,
    inputs: &[Input],
    rules: &ReadOptions,
) -> Result<()> {
    let columns = seen.leaves();
    let doubt = about_nulls(&columns, rules).or_else(|| about_currencies(&columns, rules));
    doubt.map_or(Ok(()), |(name, value, problem)| {
        let error = Error::bad_input(format!("column {name:?}: {value} {problem}"));
        Err(error.within(&inputs[value.file]))
    })
}

/// `NA` is null among numbers. The same letters among text may be too, or may be Namibia.
fn about_nulls<'a>(
    columns: &'a [(String, &Profile)],
    rules: &ReadOptions,
) -> Option<Ambiguity<'a>> {
    let words = &rules.parsing;
    if rules.keeps_markers || words.replaces_markers {
        return None;
    }
    let markers = columns.iter().flat_map(|(name, profile)| {
        let is_usual =
            |it: &&Marker| !it.first.text.is_empty() && !words.is_given_null(&it.first.text);
        profile
            .markers
            .iter()
            .filter(is_usual)
            .map(move |marker| (name, profile.data_type(), marker))
    });
    let is_word = |text: &str| NULL_MARKERS[..4].iter().any(|it| it.eq_ignore_ascii_case(text));
    let (doubtful, sure): (Vec<_>, Vec<_>) = markers.partition(|(_, of, marker)| {
        of.is_string() || (of.is_null() && is_word(&marker.first.text))
    });
    let nulls: BTreeSet<_> = (sure.iter().map(|(.., it)| (&it.first.text[..], it.is_quoted)))
        .chain(rules.recorded.null_markers().map(|text| (text, false)))
        .collect();
    doubtful.into_iter().find_map(|(name, of, Marker { first, is_quoted })| {
        let is_used = |is_quoted| nulls.contains(&(&first.text[..], is_quoted));
        let problem = match of.is_null() {
            true if !is_used(false) && !is_used(true) => "is all that it holds",
            false if is_used(true) || (!is_quoted && is_used(false)) => "stands for null elsewhere",
            _ => return None,
        };
        let all = nulls.iter().map(|null| null.0).chain([&first.text[..]]);
        let all = all.chain(words.nulls.iter().map(String::as_str)).collect::<BTreeSet<_>>();
        let flags: Vec<_> = all.into_iter().map(|null| format!("--null {}", for_shell(null))).collect();
        Some((&name[..], first, format!(
            "{problem}, but could be text; give {} to take it for null, or --keep-null-markers to keep the text",
            flags.join(" ")
        )))
    })
}

fn for_shell(text: &str) -> String {
    let is_safe = text.chars().all(|c| c.is_ascii_alphanumeric() || "/-".contains(c));
    if is_safe { text.to_owned() } else { format!("'{text}'") }
}

/// A column of numbers can't tell dollars from euros.
fn about_currencies<'a>(
    columns: &'a [(String, &Profile)],
    rules: &ReadOptions,
) -> Option<Ambiguity<'a>> {
    let earlier: Vec<_> = rules.recorded.currencies().collect();
    let numbers =
        columns.iter().filter(|(_, it)| it.known.as_ref().is_some_and(|of| of.is_numeric()));
    numbers.into_iter().find_map(|(name, profile)| {
        let (currency, other) = match &profile.currencies[..] {
            [first, second, ..] => (second, &first.text[..]),
            [only] if !earlier.contains(&&only.text[..]) => (only, *earlier.first()?),
            _ => return None,
        };
        Some((
            &name[..],
            currency,
            format!(
                "is another currency than {other:?} before it, and only the number would be kept; \
             --drop-currency allows that"
            ),
        ))
    })
}
