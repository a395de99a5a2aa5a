//! The columns of the reports that the program makes itself.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ledgerlake::arrow::array::{
    ArrayRef, BooleanArray, ListBuilder, StringArray, StringBuilder, UInt64Array, UInt64Builder,
};

pub fn texts<T, S: ToString>(items: &[T], of: impl Fn(&T) -> Option<S>) -> ArrayRef {
    Arc::new(items.iter().map(|item| Some(of(item)?.to_string())).collect::<StringArray>())
}

pub fn numbers<T>(items: &[T], of: impl Fn(&T) -> Option<u64>) -> ArrayRef {
    Arc::new(items.iter().map(of).collect::<UInt64Array>())
}

pub fn number(number: impl Into<Option<u64>>) -> ArrayRef {
    Arc::new(UInt64Array::from(vec![number.into()]))
}

pub fn flag(flag: bool) -> ArrayRef {
    Arc::new(BooleanArray::from(vec![flag]))
}

pub fn text_lists<'a, T: ToString + 'a>(
    rows: impl IntoIterator<Item = Option<&'a Vec<T>>>,
) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for row in rows {
        lists.append_option(row.map(|items| items.iter().map(|item| Some(item.to_string()))));
    }
    Arc::new(lists.finish())
}

/// Each stretch of events is `[first, last]`.
pub fn stretches<'a>(
    rows: impl IntoIterator<Item = Option<&'a Vec<RangeInclusive<u64>>>>,
) -> ArrayRef {
    let mut lists = ListBuilder::new(ListBuilder::new(UInt64Builder::new()));
    let ends = |events: &RangeInclusive<u64>| Some([Some(*events.start()), Some(*events.end())]);
    for row in rows {
        lists.append_option(row.map(|events| events.iter().map(ends)));
    }
    Arc::new(lists.finish())
}
