//! Where the files that make up a mirror's snapshots go: into the store, or to be held against it.

use std::collections::HashMap;
use std::sync::Arc;

use apache_avro::types::Value;
use apache_avro::{Codec, Reader, Schema, Writer};
use arrow::array::{Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use futures::StreamExt;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::names::Listing;
use crate::error::{Damage, Error, ErrorKind, Result, without_panic};
use crate::segment::Positions;
use crate::store::{CONCURRENT_REQUESTS, Store};

/// The ids that Iceberg gives to the columns of a file of deletes.
pub const PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;

const QUEUED_BYTES: usize = 16 << 20;
const DELETES_AT_A_TIME: usize = 8_192;

pub enum Content {
    Avro {
        schema: &'static Schema,
        header: Vec<(&'static str, String)>,
        records: Vec<Value>,
    },
    /// The rows that are hidden in the file with this full path.
    Deletes(String, Positions),
}

fn deletes(path: &str, rows: &Positions) -> impl Iterator<Item = Result<RecordBatch>> {
    let field = |name, kind, id: i32| {
        let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())]);
        Field::new(name, kind, false).with_metadata(id)
    };
    let columns = vec![
        field("file_path", DataType::Utf8, PATH_ID),
        field("pos", DataType::Int64, POSITION_ID),
    ];
    let (schema, mut rows) =
        (Arc::new(arrow::datatypes::Schema::new(columns)), rows.iter().peekable());
    std::iter::from_fn(move || {
        rows.peek()?;
        let positions = rows.by_ref().take(DELETES_AT_A_TIME).map(u64::cast_signed);
        let positions = Int64Array::from_iter_values(positions);
        let paths = StringArray::new_repeated(path, positions.len());
        let batch =
            RecordBatch::try_new(schema.clone(), vec![Arc::new(paths), Arc::new(positions)]);
        Some(batch.map_err(Error::from))
    })
}

impl Content {
    fn encode(self) -> Result<Vec<u8>> {
        match self {
            Self::Avro { schema, header, records } => {
                let write = || {
                    let codec = Codec::Deflate(Default::default());
                    // Writers that race must come to files of one size, since a list names that.
                    let writer = Writer::builder().schema(schema).writer(Vec::new()).codec(codec);
                    let mut writer = writer.marker(*b"ledgerlake avro\n").build()?;
                    for (key, value) in header {
                        writer.add_user_metadata(key.to_owned(), value)?;
                    }
                    writer.extend(records)?;
                    writer.into_inner()
                };
                write().map_err(|error| Error::new(ErrorKind::Other, error.to_string()))
            }
            Self::Deletes(path, rows) => {
                let (mut file, mut batches) = (Vec::new(), deletes(&path, &rows).peekable());
                if let Some(Ok(first)) = batches.peek() {
                    // A reader may skip the file by the statistics of its paths.
                    let properties = WriterProperties::builder()
                        .set_compression(Compression::SNAPPY)
                        .set_statistics_truncate_length(None)
                        .set_column_index_truncate_length(None);
                    let mut writer =
                        ArrowWriter::try_new(&mut file, first.schema(), Some(properties.build()))?;
                    batches.try_for_each(|batch| Ok::<_, Error>(writer.write(&batch?)?))?;
                    writer.close()?;
                }
                Ok(file)
            }
        }
    }

    /// Another release may encode the same in other bytes.
    fn is_in(&self, file: Bytes) -> bool {
        match self {
            Self::Avro { schema, records, .. } => Reader::new(&file[..]).is_ok_and(|reader| {
                let spelled = |schema: &Schema| serde_json::to_value(schema).ok();
                spelled(reader.writer_schema()) == spelled(schema)
                    && reader
                        .take(records.len() + 1)
                        .map(Result::ok)
                        .eq(records.iter().cloned().map(Some))
            }),
            Self::Deletes(path, rows) => {
                let reader = ParquetRecordBatchReaderBuilder::try_new(file);
                let reader = reader.and_then(|it| it.with_batch_size(DELETES_AT_A_TIME).build());
                reader.is_ok_and(|found| {
                    found.map(Result::ok).eq(deletes(path, rows).map(Result::ok))
                })
            }
        }
    }
}

pub struct Shelf {
    store: Store,
    pub listed: Listing,
    /// The size of each file that a snapshot has asked for so far.
    pub used: HashMap<String, u64>,
    /// Whether it writes nothing, and refuses a file that is missing or lists something else.
    checks: bool,
    queue: Vec<(String, Vec<u8>)>,
}

impl Shelf {
    pub fn new(store: &Store, listed: Listing, checks: bool) -> Self {
        Self { store: store.clone(), listed, used: HashMap::new(), checks, queue: Vec::new() }
    }

    /// The file's size, unless its content must be [put](Self::put).
    pub fn size_of(&mut self, path: &str) -> Option<u64> {
        let listed = self.listed.0.get(path).filter(|_| !self.checks);
        self.used.extend(listed.map(|&size| (path.to_owned(), size)));
        self.used.get(path).copied()
    }

    pub async fn put(&mut self, path: String, content: Content) -> Result<u64> {
        let size = if self.checks {
            let wrong = |problem: &str| Error::from(Damage::mirror(path.clone(), problem));
            let file = self.store.get(&path).await?.ok_or_else(|| wrong("is missing"))?;
            let file = self.store.bytes_of(file).await?;
            let size = file.len() as u64;
            let compare = move || Ok(without_panic(|| content.is_in(file)) == Ok(true));
            let is_right = self.store.block(compare).await?;
            is_right.then_some(size).ok_or_else(|| wrong("doesn't list what the ledger does"))?
        } else {
            let file = self.store.block(move || content.encode()).await?;
            let size = file.len() as u64;
            self.queue.push((path.clone(), file));
            let queued: usize = self.queue.iter().map(|(_, file)| file.len()).sum();
            if queued > QUEUED_BYTES || self.queue.len() >= 4 * CONCURRENT_REQUESTS {
                self.flush().await?;
            }
            size
        };
        self.used.insert(path, size);
        Ok(size)
    }

    pub async fn flush(&mut self) -> Result<()> {
        let store = &self.store;
        let put = |(path, file): (String, _)| async move { store.put(&path, file).await };
        // All run to their end, or a file might appear after it was cleared away.
        let puts = futures::stream::iter(std::mem::take(&mut self.queue)).map(put);
        puts.buffer_unordered(CONCURRENT_REQUESTS)
            .boxed()
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect()
    }
}
