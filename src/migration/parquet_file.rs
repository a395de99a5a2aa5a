//! Reads one of the source's Parquet files, a row group at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::path::Path;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
};
use parquet::arrow::async_reader::{AsyncFileReader, ParquetRecordBatchStream};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::Type as PhysicalType;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use tokio::task::spawn_blocking;

use crate::error::{Error, Result};
use crate::import::{decoding, fitting_rows, map_leaves, rows_in};
use crate::scan::Batches;
use crate::store::Foreign;

/// Most footers fit, and so take one request.
const TAIL_BYTES: usize = 64 << 10;

#[derive(Clone)]
struct Reader {
    place: Foreign,
    path: Path,
    size: u64,
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut all| all.pop().unwrap_or_default()).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        Box::pin(async move {
            if ranges.iter().any(|range| range.start >= range.end || range.end > self.size) {
                return Err(ParquetError::General("it is cut short".to_owned()));
            }
            self.place
                .get_ranges(&self.path, &ranges)
                .await
                .map_err(|it| ParquetError::External(it.into()))
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let (size, footer) =
            (self.size, ParquetMetaDataReader::new().with_prefetch_hint(Some(TAIL_BYTES)));
        footer.load_and_finish(self, size).map_ok(Arc::new).boxed()
    }
}

/// The row groups that are left, the one at hand, and how many rows have been read.
type Progress = (ParquetRecordBatchStream<Reader>, Option<ParquetRecordBatchReader>, u64);

pub struct ParquetFile {
    reader: Reader,
    metadata: ArrowReaderMetadata,
}

/// The decoder trusts parts of a footer, and panics on some that are damaged.
async fn guarded<T: Send + 'static>(
    work: impl Future<Output = ParquetResult<T>> + Send + 'static,
) -> Result<T> {
    let outcome = SpawnedTask::spawn(work).await;
    Ok(outcome.map_err(|_| Error::bad_input("it is damaged"))??)
}

impl ParquetFile {
    pub async fn open(place: &Foreign, path: &Path, size: u64) -> Result<Self> {
        let reader = Reader { place: place.clone(), path: path.clone(), size };
        let mut own = reader.clone();
        let footer = guarded(async move { own.get_metadata(None).await }).await?;
        // The table's schema says what the values mean, whatever their writer had them as.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let plain = decoding(|| ArrowReaderMetadata::try_new(footer.clone(), options.clone()))?;
        let mut leaves = plain.parquet_schema().columns().iter();
        // Nanoseconds would wrap around outside the years 1677 to 2262.
        let fields = map_leaves(plain.schema().fields(), &mut |field: Field| {
            Ok(
                match leaves.next().is_some_and(|leaf| leaf.physical_type() == PhysicalType::INT96)
                {
                    true => field.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None)),
                    false => field,
                },
            )
        })?;
        if &fields == plain.schema().fields() {
            return Ok(Self { reader, metadata: plain });
        }
        let options = options.with_schema(Arc::new(Schema::new(fields)));
        Ok(Self { reader, metadata: decoding(|| ArrowReaderMetadata::try_new(footer, options))? })
    }

    pub fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    pub fn rows(&self) -> u64 {
        rows_in(self.metadata.metadata())
    }

    /// The top-level columns at these positions, in the file's order. `shape` makes each batch into
    /// another, and gets the position of its first row.
    pub fn read(
        self,
        columns: Vec<usize>,
        shape: impl Fn(u64, RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Result<Batches> {
        let (rows, shape, schema) = (self.rows(), Arc::new(shape), self.metadata.parquet_schema());
        let (mask, size) = (
            ProjectionMask::roots(schema, columns),
            fitting_rows(self.metadata.metadata(), schema.num_columns()),
        );
        let builder =
            ParquetRecordBatchStreamBuilder::new_with_metadata(self.reader, self.metadata);
        let groups = decoding(|| builder.with_projection(mask).with_batch_size(size).build())?;
        let next = move |(mut groups, mut open, read): Progress| {
            let shape = shape.clone();
            async move {
                loop {
                    let Some(mut group) = open.take() else {
                        (groups, open) = guarded(async move {
                            groups.next_row_group().await.map(|next| (groups, next))
                        })
                        .await?;
                        match &open {
                            None if read == rows => return Ok(None),
                            None => {
                                return Err(Error::bad_input(format!(
                                    "it is damaged: it counts {rows} rows, but has {read}"
                                )));
                            }
                            Some(_) => continue,
                        }
                    };
                    let shape = shape.clone();
                    let decode = move || {
                        let batch = decoding(|| group.next().transpose())?;
                        let shaped = |it: RecordBatch| {
                            Ok::<_, Error>((it.num_rows() as u64, decoding(|| shape(read, it))?))
                        };
                        Ok::<_, Error>(batch.map(shaped).transpose()?.map(|it| (it, group)))
                    };
                    if let Some(((count, batch), group)) = spawn_blocking(decode).await?? {
                        return Ok(Some((batch, (groups, Some(group), read + count))));
                    }
                }
            }
        };
        Ok(stream::try_unfold((groups, None, 0), next).into_stream().boxed())
    }
}
