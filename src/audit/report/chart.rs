//! The rows of `main` over time, with a lane of marks for each kind of event that an auditor looks for.
//!
//! Positions are percentages, so that the text keeps its size on any screen.

use std::collections::BTreeSet;

use ledgerlake_core::event::{Body, MAIN};

use super::events::{Kind, kind_of};
use super::html::{Html, number, time};
use super::period::Period;

/// Events that are nearer than this part of the width are drawn as one.
const STEPS: i128 = 500;
const PLOT_HEIGHT: usize = 150;
const LANE_HEIGHT: usize = 30;
const LANES: [(Kind, &str, &str); 4] = [
    (Kind::Correction, "correction", "Corrections"),
    (Kind::Rollback, "rollback", "Rollbacks and reverts"),
    (Kind::Erasure, "erasure", "Erasures"),
    (Kind::Expiry, "expiry", "Expiries"),
];

pub fn draw(period: &Period, page: &mut Html) {
    let (Some(first), Some(last)) = (period.bodies().next(), period.bodies().next_back()) else {
        return;
    };
    let micros = |body: &Body| i128::from(body.time.utc().timestamp_micros());
    let step = |body: &Body| {
        (micros(body) - micros(first)) * STEPS / (micros(last) - micros(first)).max(1)
    };
    // For each step: the fewest rows, the most, and the last.
    let (start, mut levels) =
        (period.rows_before(MAIN, first.event), Vec::<(i128, [u64; 3])>::new());
    for body in period.bodies() {
        let rows = period.rows_before(MAIN, body.event + 1);
        match levels.last_mut().filter(|it| it.0 == step(body)) {
            Some((_, level)) => *level = [level[0].min(rows), level[1].max(rows), rows],
            None => levels.push((step(body), [rows; 3])),
        }
    }
    let most = levels.iter().map(|it| it.1[1]).fold(start, Ord::max);
    let top = round_up(most);
    let height = |rows: u64| 1_000 - u128::from(rows) * 1_000 / u128::from(top);
    let mut line = format!("M0 {}", height(start));
    for (step, level) in &levels {
        let mut heights = Vec::from(level.map(height));
        heights.dedup();
        line += &format!("H{step}");
        line.extend(heights.iter().map(|it| format!("V{it}")));
    }
    line += &format!("H{STEPS}");

    let (plot_top, axis) = (20, 20 + PLOT_HEIGHT);
    let mut svg = format!(
        "<svg y={plot_top} height={PLOT_HEIGHT} viewBox=\"0 0 {STEPS} 1000\" preserveAspectRatio=none>\
         <path class=area d=\"{line}V1000H0Z\"/><path class=line d=\"{line}\"/></svg>\n"
    );
    for (y, rows) in [(plot_top, top), (plot_top + PLOT_HEIGHT / 2, top / 2), (axis, 0)] {
        svg += &format!("<line class=grid x2=100% y1={y} y2={y} />");
        svg.extend((rows > 0).then(|| format!("<text y={}>{} rows</text>\n", y - 5, number(rows))));
    }
    let [from, to] = [first, last].map(|body| time(body.time.utc()));
    let label = axis + 16;
    svg += &format!(
        "<text y={label}>{from}</text><text y={label} x=100% text-anchor=end>{to}</text>\n"
    );
    let mut y = label + 8;
    for (kind, class, title) in LANES {
        let marked = Vec::from_iter(period.bodies().filter(|body| kind_of(period, body) == kind));
        if marked.is_empty() {
            continue;
        }
        y += LANE_HEIGHT;
        let count = number(marked.len() as u64);
        svg += &format!(
            "<text y={}>{title}: {count}</text><line class=grid x2=100% y1={y} y2={y} />",
            y - 10
        );
        for step in BTreeSet::from_iter(marked.into_iter().map(step)) {
            let x = step as f64 * 100.0 / STEPS as f64;
            svg += &format!("<circle class={class} cx={x:.1}% cy={y} r=4.5 />");
        }
    }
    let (end, size) = (number(period.rows_before(MAIN, last.event + 1)), y + 10);
    let summary = format!("From {} rows to {end}, with at most {}", number(start), number(most));
    // All of it is numbers and literals.
    page.add(&Html(format!(
        "<svg class=chart height={size} role=img aria-label=\"{summary}\">\n{svg}</svg>\n"
    )));
}

/// An even number at or above it, with at most two digits that aren't 0.
fn round_up(rows: u64) -> u64 {
    let unit = 2 * 10_u64.pow(rows.max(1).ilog10().saturating_sub(1));
    rows.max(1).div_ceil(unit) * unit
}
