//! Dictionary columns whose values come from a fixed, ordered list in their metadata.
//!
//! A value outside the list has no place in the order, and Polars would read it as null.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field};

use super::Column;
use super::arrays::cast;

/// A JSON list of the values as text.
const CATEGORIES: &str = "ledgerlake:categories";
/// Those of a Polars `Enum`, each as its length in bytes, a semicolon, and its text.
const POLARS_ENUM: [&str; 2] = ["_PL_ENUM_VALUES2", "_PL_ENUM_VALUES"];

pub struct Categories(Vec<String>);

impl Categories {
    fn read<'a>(metadata: impl Fn(&str) -> Option<&'a String>, of: &DataType) -> Option<Self> {
        let DataType::Dictionary(..) = of else {
            return None;
        };
        if let Some(list) = metadata(CATEGORIES) {
            return serde_json::from_str(list).ok().map(Self);
        }
        let (mut rest, mut list) = (&POLARS_ENUM.into_iter().find_map(metadata)?[..], Vec::new());
        while let Some((length, after)) = rest.split_once(';') {
            let value;
            (value, rest) = after.split_at_checked(length.parse().ok()?)?;
            list.push(value.to_owned());
        }
        Some(Self(list))
    }

    pub fn of_column(column: &Column) -> Option<Self> {
        Self::read(|key| column.metadata.get(key), column.leaf_type()?)
    }

    fn of_field(field: &Field) -> Option<Self> {
        Self::read(|key| field.metadata().get(key), field.data_type())
    }

    /// Notes the `entries` of an ordered dictionary in its field, unless text can't stand for them.
    pub fn record(mut field: Field, entries: &ArrayRef) -> Field {
        let of = entries.data_type();
        let is_moment = matches!(of, DataType::Date32 | DataType::Timestamp(..));
        if field.dict_is_ordered() == Some(true)
            && Self::of_field(&field).is_none()
            && (of.is_string() || of.is_numeric() || is_moment)
            && let Ok(texts) = cast(entries, &DataType::Utf8View)
            && cast(&texts, of).is_ok_and(|back| back == entries.clone() && !back.is_empty())
        {
            let list: serde_json::Value = texts.as_string_view().iter().flatten().collect();
            field.metadata_mut().insert(CATEGORIES.to_owned(), list.to_string());
        }
        field
    }

    /// The rows' own list may leave categories out, but not add any or change their order.
    pub fn check_list(&self, given: &Field) -> Result<(), String> {
        let (theirs, mut own) = (Self::of_field(given), self.0.iter());
        let mut theirs = theirs.iter().flat_map(|theirs| &theirs.0);
        match theirs.find(|&category| !own.any(|own| own == category)) {
            None => Ok(()),
            Some(moved) if self.0.contains(moved) => {
                Err(self.refusal(moved, "elsewhere in their order"))
            }
            Some(new) => Err(self.refusal(new, "too")),
        }
    }

    /// `values` have the column's type, unencoded.
    pub fn check_values(&self, values: &ArrayRef) -> Result<(), String> {
        let list: ArrayRef = Arc::new(StringArray::from_iter_values(&self.0));
        // Another writer may spell a number or a time in another way.
        let as_text = |values: &ArrayRef| cast(values, &DataType::Utf8View);
        let (list, values) = (as_text(&cast(&list, values.data_type())?)?, as_text(values)?);
        let list: HashSet<_> = list.as_string_view().iter().flatten().collect();
        let stray = values.as_string_view().iter().flatten().find(|value| !list.contains(value));
        stray.map_or(Ok(()), |stray| Err(self.refusal(stray, "too")))
    }

    fn refusal(&self, category: &str, place: &str) -> String {
        let shown = self.0.iter().take(10).map(|category| format!("{category:.40}"));
        let shown: Vec<_> = shown.chain((self.0.len() > 10).then(|| "…".to_owned())).collect();
        format!(
            "its categories are fixed as {}, but the rows have {:?} {place}; \
             ALTER TABLE … ALTER COLUMN … TYPE, to that of its values such as TEXT, lets it take any",
            shown.join(" < "),
            format!("{category:.80}")
        )
    }
}
