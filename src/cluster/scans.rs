//! The scans that a client has shipped, kept to count their work and to explain their failures.

use std::sync::Arc;

use ballista_core::serde::protobuf::JobStageMetrics;
use ballista_core::serde::protobuf::operator_metric::Metric;
use ledgerlake_core::digest::Id;
use ledgerlake_core::event::Segment;

use super::partitioned_scan::NUMBERED;
use super::remote_table::RemoteTable;
use super::task::SEGMENTS_SCANNED;
use super::{failure, wire};
use crate::error::{Error, ErrorKind, Result};
use crate::scan::Scan;
use crate::segment::MISSING;

pub struct Scans {
    pub marker: String,
    scans: Vec<Scan>,
}

impl Scans {
    pub fn new() -> Self {
        Self { marker: Id(rand::random()).to_string(), scans: Vec::new() }
    }

    pub fn ship(&mut self, scan: Scan, url: String) -> Result<RemoteTable> {
        let (mut table, statistics) = (self.table(&scan, url), scan.statistics()?.0);
        let segments = table.pack(&scan.schema, &scan.segments)?;
        self.scans.push(scan);
        RemoteTable::new(wire::RemoteTable {
            table,
            segments,
            statistics: Some((&statistics).into()),
        })
    }

    pub fn ship_to_hash(
        &mut self,
        scan: Scan,
        due: &[Arc<Segment>],
        url: String,
    ) -> Result<RemoteTable> {
        let segments =
            due.iter().map(|record| wire::Segment::of(record, scan.files.stamp(record.id)));
        let (table, segments) = (self.table(&scan, url), segments.collect());
        self.scans.push(scan);
        RemoteTable::new(wire::RemoteTable { table, segments, statistics: None })
    }

    fn table(&self, scan: &Scan, location: String) -> wire::Table {
        let pairs = scan.description.iter().map(|(name, value)| format!("{name}={value}"));
        wire::Table {
            location,
            number: self.scans.len() as u32,
            marker: self.marker.clone(),
            description: pairs.collect::<Vec<_>>().join(", "),
            schemas: Vec::new(),
        }
    }

    /// Adds what the executors did to each point's stats.
    pub fn count(&self, stages: &[JobStageMetrics]) {
        for operator in stages.iter().flat_map(|stage| &stage.operators) {
            let number = operator.operator_desc.rsplit_once(NUMBERED);
            let Some(scan) = number.and_then(|(_, at)| self.scans.get(at.parse::<usize>().ok()?))
            else {
                continue;
            };
            let sum = |wanted: &str| -> u64 {
                let counts = operator.metrics.iter().filter_map(|metric| match &metric.metric {
                    Some(Metric::Count(count)) if count.name == wanted => Some(count.value),
                    _ => None,
                });
                counts.sum()
            };
            scan.work.note_verified(sum("bytes_verified"));
            // Executors say how many they opened, not which. That is all, unless a limit was met.
            for live in scan.segments.iter().take(sum(SEGMENTS_SCANNED) as usize) {
                scan.work.note_opened(live.file().id);
            }
        }
    }

    /// The error that one of these scans met, if `text` tells of one.
    pub async fn failure_in(&self, text: &str) -> Option<Error> {
        let (error, number, segment) = failure::unpack(text, &self.marker)?;
        let Some((scan, segment)) = self.scans.get(number).zip(segment) else {
            return Some(error);
        };
        let (store, path) = (scan.files.store(), Segment::path_of(segment));
        let is_missing = error.damage().iter().any(|damage| &*damage.problem == MISSING);
        if is_missing && store.head(&path).await.is_ok_and(|found| found.is_some()) {
            let problem = format!(
                "an executor doesn't find {}, though this client does; \
                 every executor must reach the table under the same name",
                store.full_path(&path)
            );
            return Some(Error::new(ErrorKind::Other, problem));
        }
        Some((scan.diagnose)(segment, error).await)
    }
}
