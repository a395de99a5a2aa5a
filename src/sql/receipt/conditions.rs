//! What a receipt's result depends on beside its statement, in words for whoever checks it.

use datafusion::prelude::SessionContext;

use super::record::format_time;
use super::{Receipt, session};

/// They steer only how the work is done, and differ between honest sessions.
const HARMLESS: [&str; 6] = [
    "batch_size",
    "created_by",
    "information_schema",
    "prefer_hash_join",
    "sort_in_place_threshold_bytes",
    "sort_spill_reservation_bytes",
];

impl Receipt {
    /// Those of its settings that aren't the defaults and could change a result, each as `name = value`.
    pub fn unusual_settings(&self) -> Vec<String> {
        if self.is_of_first_release() {
            let zone = self.settings.get("datafusion.execution.time_zone");
            let zone = zone.map(|zone| format!("datafusion.execution.time_zone = {zone}"));
            return ["engine = ledgerlake 0.1.0".to_owned()].into_iter().chain(zone).collect();
        }
        let usual = session::settings(&SessionContext::new().state());
        let is_unusual = |(key, value): &(&String, &String)| {
            usual.get(*key) != Some(value)
                && !key.rsplit('.').next().is_some_and(|last| HARMLESS.contains(&last))
        };
        let unusual = self.settings.iter().filter(is_unusual);
        unusual.map(|(key, value)| format!("{key} = {value}")).collect()
    }

    /// A sentence for each point, parameter and unusual setting, and for the time that it took as now.
    pub fn conditions(&self) -> Vec<String> {
        let points = self.points.iter().map(|it| {
            format!("It read {} at the {}, snapshot {:.12}.", it.table, it.point, it.snapshot_id)
        });
        let parameters = (self.parameters.iter())
            .map(|it| format!("${} was {}.", it.name, it.value.as_deref().unwrap_or("null")));
        let settings = self.unusual_settings().into_iter().map(|it| format!("It ran with {it}."));
        let now = format!("It took {} as the current time.", format_time(&self.now));
        points.chain(parameters).chain(settings).chain([now]).collect()
    }
}
