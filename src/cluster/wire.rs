//! A scan as bytes. It is never stored, so only processes of one release need agree on it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion_proto::protobuf::PhysicalExprNode;
use datafusion_proto_common::protobuf_common::Statistics;
use ledgerlake_core::digest::{Digest, Id};
use ledgerlake_core::event;
use ledgerlake_core::history::LiveSegment;
use ledgerlake_core::schema::TableSchema;
use prost::Message;

use crate::error::{Error, ErrorKind, Result};
use crate::row_bytes::recorded_row_bytes;

/// No protobuf message starts with a zero, so no other codec takes these bytes for its own.
const OURS: &[u8] = b"\0ledgerlake ";
const RELEASE: &str = concat!(env!("CARGO_PKG_VERSION"), "\n");

/// What all the segments of a scan have in common.
#[derive(Clone, PartialEq, Message)]
pub struct Table {
    /// A URL without options.
    #[prost(string, tag = 1)]
    pub location: String,
    /// The scan's place among those of its job.
    #[prost(uint32, tag = 2)]
    pub number: u32,
    /// See [`failure`](super::failure).
    #[prost(string, tag = 3)]
    pub marker: String,
    /// For `EXPLAIN`.
    #[prost(string, tag = 4)]
    pub description: String,
    /// As the ledger spells them: the schema to read under, then those of the segments. There
    /// are none if the segments are only to be hashed.
    #[prost(string, repeated, tag = 5)]
    pub schemas: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Segment {
    #[prost(bytes = "vec", tag = 1)]
    pub id: Vec<u8>,
    #[prost(uint64, tag = 2)]
    pub size: u64,
    #[prost(uint64, tag = 3)]
    rows: u64,
    #[prost(bytes = "vec", tag = 4)]
    sha256: Vec<u8>,
    #[prost(uint64, tag = 5)]
    block_size: u64,
    #[prost(uint64, tag = 6)]
    tail_offset: u64,
    #[prost(bytes = "vec", tag = 7)]
    tail_sha256: Vec<u8>,
    /// A position in [`Table::schemas`].
    #[prost(uint32, tag = 8)]
    schema: u32,
    /// What the store reported when the segment last hashed right for this client.
    #[prost(string, optional, tag = 9)]
    pub stamp: Option<String>,
    /// The record of its deletion marks, as JSON.
    #[prost(string, optional, tag = 10)]
    marks: Option<String>,
    /// If the file is a stand-in: the record of its segment, and then its own, as JSON.
    #[prost(string, optional, tag = 11)]
    stands_for: Option<String>,
    /// Unset if only its footer can tell.
    #[prost(uint64, optional, tag = 12)]
    row_bytes: Option<u64>,
}

/// From the client to the scheduler.
#[derive(Clone, PartialEq, Message)]
pub struct RemoteTable {
    #[prost(message, required, tag = 1)]
    pub table: Table,
    #[prost(message, repeated, tag = 2)]
    pub segments: Vec<Segment>,
    #[prost(message, optional, tag = 3)]
    pub statistics: Option<Statistics>,
}

/// From the scheduler to an executor.
#[derive(Clone, PartialEq, Message)]
pub struct TaskScan {
    #[prost(message, required, tag = 1)]
    pub table: Table,
    #[prost(message, repeated, tag = 2)]
    pub segments: Vec<Segment>,
    #[prost(uint32, tag = 3)]
    pub partitions: u32,
    #[prost(uint64, optional, tag = 4)]
    pub limit: Option<u64>,
    #[prost(message, repeated, tag = 5)]
    pub filters: Vec<PhysicalExprNode>,
    #[prost(message, repeated, tag = 6)]
    pub columns: Vec<PhysicalExprNode>,
    #[prost(string, repeated, tag = 7)]
    pub names: Vec<String>,
}

pub fn write(message: &impl Message, bytes: &mut Vec<u8>) {
    bytes.extend([OURS, RELEASE.as_bytes(), &message.encode_to_vec()].concat());
}

/// `None` if the bytes are another codec's.
pub fn read<M: Message + Default>(bytes: &[u8]) -> Result<Option<M>> {
    let Some(bytes) = bytes.strip_prefix(OURS) else {
        return Ok(None);
    };
    let bytes = bytes.strip_prefix(RELEASE.as_bytes()).ok_or_else(|| {
        let problem = "the client, the scheduler and the executors must have one release";
        Error::new(ErrorKind::Other, format!("{problem}; this is ledgerlake {}", RELEASE.trim()))
    })?;
    M::decode(bytes).map(Some).map_err(malformed)
}

pub fn malformed(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Other, format!("a scan arrived malformed: {problem}"))
}

impl Table {
    pub fn schema(&self, position: usize) -> Result<Arc<TableSchema>> {
        let text = self.schemas.get(position).ok_or_else(|| malformed("a schema is missing"))?;
        serde_json::from_str(text).map_err(malformed)
    }

    pub fn is_only_hashed(&self) -> bool {
        self.schemas.is_empty()
    }

    /// Takes in each schema once, however many segments have it.
    pub fn pack(&mut self, scanned: &TableSchema, all: &[LiveSegment]) -> Result<Vec<Segment>> {
        let (mut schemas, mut positions) = (vec![scanned], HashMap::new());
        positions.insert(std::ptr::from_ref(scanned), 0);
        let mut segments = Vec::with_capacity(all.len());
        for live in all {
            let schema = *positions.entry(Arc::as_ptr(&live.schema)).or_insert_with(|| {
                schemas.push(&live.schema);
                schemas.len() as u32 - 1
            });
            let marks =
                live.marks.as_ref().map(serde_json::to_string).transpose().map_err(malformed)?;
            let stands_for =
                live.stand_in.as_ref().map(|it| serde_json::to_string(&(&live.record, it)));
            let stands_for = stands_for.transpose().map_err(malformed)?;
            segments.push(Segment { schema, marks, stands_for, ..Segment::of(live.file(), None) });
        }
        let spelled = schemas.iter().map(|schema| serde_json::to_string(schema).map_err(malformed));
        self.schemas = spelled.collect::<Result<_>>()?;
        Ok(segments)
    }

    /// The schema to read under, and the segments.
    pub fn unpack(&self, all: &[Segment]) -> Result<(Arc<TableSchema>, Vec<LiveSegment>)> {
        let scanned = self.schema(0)?;
        let mut schemas = HashMap::from([(0, scanned.clone())]);
        let mut segments = Vec::with_capacity(all.len());
        for segment in all {
            let known = schemas.get(&segment.schema).cloned();
            let schema = known.map_or_else(|| self.schema(segment.schema as usize), Ok)?;
            schemas.insert(segment.schema, schema.clone());
            let (record, stand_in) = segment.as_stored()?;
            let marks = segment.marks.as_deref().map(serde_json::from_str);
            let marks: Option<Arc<event::Marks>> = marks.transpose().map_err(malformed)?;
            marks.iter().try_for_each(|marks| marks.check(&record)).map_err(malformed)?;
            segments.push(LiveSegment { marks, stand_in, ..LiveSegment::new(&record, &schema) });
        }
        Ok((scanned, segments))
    }
}

impl Segment {
    /// Its bounds stay behind: the client has already skipped by them.
    pub fn of(record: &event::Segment, stamp: Option<String>) -> Self {
        Self {
            id: record.id.0.into(),
            size: record.size,
            rows: record.rows,
            sha256: record.sha256.0.into(),
            block_size: record.block_size,
            tail_offset: record.tail_offset,
            tail_sha256: record.tail_sha256.0.into(),
            schema: 0,
            stamp,
            marks: None,
            stands_for: None,
            row_bytes: recorded_row_bytes(record),
        }
    }

    fn as_stored(&self) -> Result<(Arc<event::Segment>, Option<Arc<event::StandIn>>)> {
        let Some(text) = &self.stands_for else {
            return Ok((self.record()?, None));
        };
        let (record, stand_in): (event::Segment, event::StandIn) =
            serde_json::from_str(text).map_err(malformed)?;
        record.check().and(stand_in.check_alone()).map_err(malformed)?;
        Ok((record.into(), Some(stand_in.into())))
    }

    pub fn record(&self) -> Result<Arc<event::Segment>> {
        let record = event::Segment {
            id: Id(self.id[..].try_into().map_err(malformed)?),
            size: self.size,
            rows: self.rows,
            sha256: Digest(self.sha256[..].try_into().map_err(malformed)?),
            block_size: self.block_size,
            tail_offset: self.tail_offset,
            tail_sha256: Digest(self.tail_sha256[..].try_into().map_err(malformed)?),
            bounds_sha256: None,
            columns_sha256: None,
            personal: Vec::new(),
            row_bytes: self.row_bytes,
            bounds: Default::default(),
        };
        record.check().map_err(malformed)?;
        Ok(record.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_of_another_release_or_cut_short_are_refused() {
        let table = Table { location: "file:///t".to_owned(), ..Table::default() };
        let (sent, mut bytes) = (TaskScan { table, ..TaskScan::default() }, Vec::new());
        write(&sent, &mut bytes);
        assert_eq!(read(&bytes).unwrap(), Some(sent));
        assert_eq!(read::<TaskScan>(&bytes[1..]).unwrap(), None);
        assert!(read::<TaskScan>(&bytes[..bytes.len() - 1]).is_err());
        bytes.insert(OURS.len(), b'9');
        assert!(read::<TaskScan>(&bytes).unwrap_err().to_string().contains("one release"));
        assert!(Segment::default().record().is_err());
    }
}
