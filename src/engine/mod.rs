//! Keeps DataFusion from answering wrongly.
//!
//! Each file in `faults` works around one kind of fault, and `tests/faults` shows that stock
//! DataFusion still has it. `rules` says at which step of planning each one acts.

mod ast;
mod depth;
mod faults;
mod forward;
mod function;
mod origins;
mod rules;
mod short_decimals;
mod syntax;
mod tree_walk;
mod whole_rows;
mod wrapper;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};

pub(crate) use ast::cast_to;
pub(crate) use depth::check_depth;
pub(crate) use faults::assignment::{assigned, assigned_from, parts};
pub(crate) use faults::early_types::{plan_statement, settle_view};
pub(crate) use faults::pruning::{may_come_from_aggregate, prunes_soundly};
pub(crate) use faults::uuids::{BYTES as UUID_BYTES, is_uuid, spell as spell_uuids};
pub(crate) use faults::wall_clock::{WALL_CLOCK, is_moved};
pub(crate) use forward::forward_async;
pub(crate) use function::{Function, field_of, map_first};
pub(crate) use origins::origins_at;
pub(crate) use rules::{analyzed, simplified};
pub(crate) use syntax::{mend_statement, plan_expr};
pub(crate) use tree_walk::contains;
pub(crate) use wrapper::wrapping_step;

#[cfg(feature = "cluster")]
pub(crate) use faults::functions;
#[cfg(feature = "cluster")]
pub(crate) use faults::sliding_floats::aggregate_named;
#[cfg(feature = "cluster")]
pub(crate) use rules::veiled;

use rules::is_protected;

/// A state with our settings and our rules.
pub(crate) fn protected(mut state: SessionState) -> SessionState {
    set_options(state.config_mut().options_mut());
    with_rules(state)
}

pub(crate) fn set_options(options: &mut ConfigOptions) {
    options.sql_parser.parse_float_as_decimal = true;
    // Without one, `TIMESTAMPTZ` has no zone, and so isn't an instant.
    options.execution.time_zone.get_or_insert_with(|| "UTC".to_owned());
    // See `faults::pruning`.
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // That check refuses `SELECT DISTINCT paid IS FALSE`, which is right.
    options.execution.skip_physical_aggregate_schema_check = true;
    // A refusal by one of our rules must not be passed over.
    options.optimizer.skip_failed_rules = false;
}

/// A state with our rules, under whatever settings it has.
pub(crate) fn with_rules(state: SessionState) -> SessionState {
    let zone = state.config_options().execution.time_zone.as_deref().map(Arc::from);
    let has_rules = is_protected(&state);
    rebuilt(state, |mut builder| {
        let types = builder.type_planner();
        *types = Some(Arc::new(faults::far_years::Microseconds { zone, host: types.take() }));
        if has_rules { builder } else { rules::install(builder) }
    })
}

/// A state with DataFusion's own rules alone, as receipts were made before there were ours.
pub(crate) fn without_rules(state: SessionState) -> SessionState {
    if is_protected(&state) { rebuilt(state, rules::uninstall) } else { state }
}

/// A statement's state with other rules or another planner, but the same catalogs and `now()`.
pub(crate) fn rebuilt(
    mut state: SessionState,
    change: impl FnOnce(SessionStateBuilder) -> SessionStateBuilder,
) -> SessionState {
    state.config_mut().options_mut().catalog.create_default_catalog_and_schema = false;
    let (id, started) = (state.session_id().to_owned(), state.execution_props().clone());
    let mut state =
        change(SessionStateBuilder::new_from_existing(state).with_session_id(id)).build();
    *state.execution_props_mut() = started;
    state
}
