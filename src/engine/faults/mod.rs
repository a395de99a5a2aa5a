//! One file for each kind of wrong answer that DataFusion 55 gives.
//!
//! `tests/faults` has a file of the same name. When its test finds that stock DataFusion answers
//! rightly, delete both.

pub mod assignment;
pub mod bitwise;
pub mod common_types;
pub mod constant_keys;
pub mod date_arithmetic;
pub mod distinct_from;
pub mod distinct_sums;
pub mod dropped_clauses;
pub mod eager_case;
pub mod early_types;
pub mod empty_subqueries;
pub mod equal_instants;
pub mod far_years;
pub mod float_places;
pub mod fractions;
pub mod intervals;
pub mod lost_filters;
pub mod merged_bounds;
pub mod merged_lists;
pub mod negative_zero;
pub mod null_matches;
pub mod null_safe_joins;
pub mod null_structs;
pub mod null_type;
pub mod offsets;
pub mod overflow;
pub mod pruning;
pub mod quotients;
pub mod repeated_names;
pub mod repeated_values;
pub mod rounding;
pub mod row_values;
pub mod set_operations;
pub mod shifts;
pub mod similar_to;
pub mod sliding_floats;
pub mod subqueries;
pub mod sums;
pub mod table_arguments;
pub mod times;
pub mod times_of_day;
pub mod total_filters;
pub mod unwrapped_casts;
pub mod using_keys;
pub mod uuids;
pub mod values_lists;
pub mod volatile_twice;
pub mod wall_clock;

/// Every function that a workaround may have put into a plan.
#[cfg(feature = "cluster")]
pub fn functions() -> impl Iterator<Item = std::sync::Arc<datafusion::logical_expr::ScalarUDF>> {
    let all = [
        &super::function::OPAQUE,
        &super::function::VEIL,
        &assignment::ASSIGN,
        &constant_keys::VARIES,
        &empty_subqueries::NULLABLE,
        &float_places::ROUND,
        &float_places::TRUNC,
        &fractions::TO_DOUBLE,
        &lost_filters::EACH_ROW,
        &negative_zero::UNSIGNED,
        &null_safe_joins::KEY,
        &null_structs::NULL_FIELDS,
        &overflow::CHECKED,
        &quotients::RATIO,
        &rounding::EXACT_DOUBLE,
        &shifts::LEFT,
        &shifts::RIGHT,
        &subqueries::ONLY_ROW,
        &sums::NARROW,
        &sums::WIDEN,
        &times::NANOSECONDS,
        &uuids::TO_TEXT,
        &uuids::TO_UUID,
        &uuids::TRY_UUID,
        &wall_clock::TOO_FAR,
        &wall_clock::TRUNCATED,
        &wall_clock::WALL_CLOCK,
    ];
    all.into_iter().map(|function| function.udf())
}
