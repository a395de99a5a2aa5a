//! Streams rows into segment files of a target size.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use ledgerlake_core::digest::{Hasher, Id};
use ledgerlake_core::event::Segment;
use tokio::sync::mpsc;

use super::files::Files;
use super::memory::Reservation;
use super::options::WriteOptions;
use super::rolling::{Output, RollingEncoder};
use crate::error::{Error, Result};
use crate::store::{Store, Upload};

/// How many batches are gathered for the encoder at most, however small they are.
const GATHERED_BATCHES: usize = 1 << 10;

const SYNCED_EARLY_BYTES: u64 = 512 << 10;

const COPY_BYTES: u64 = 8 << 20;
/// Each holds a few parts of an upload in memory.
const COPIES_AT_A_TIME: usize = 4;

struct Writer<'a> {
    files: &'a Files,
    is_first: bool,
    /// The segment being written.
    upload: Option<Upload>,
    whole: Hasher,
    /// Every file that may exist, finished or not.
    started: Vec<Id>,
    finished: Vec<Arc<Segment>>,
}

/// Batches that are encoded together.
struct Gathered {
    batches: Vec<RecordBatch>,
    is_end: bool,
    memory: Reservation,
}

/// Segments that are durable, but for the last, whose upload may be left to be finished.
/// A commit does that beside work of its own, which saves a round trip.
pub struct Written {
    pub segments: Vec<Arc<Segment>>,
    pub last: LastUpload,
}

/// The lock is never taken. It lets a transaction that holds one be shared between threads.
#[derive(Default)]
pub struct LastUpload(tokio::sync::Mutex<Option<Upload>>);

impl LastUpload {
    pub async fn abort(self) {
        if let Some(upload) = self.0.into_inner() {
            upload.abort().await;
        }
    }

    pub async fn finish(self) -> Result<()> {
        match self.0.into_inner() {
            Some(upload) => upload.finish().await,
            None => Ok(()),
        }
    }
}

impl Files {
    /// Writes the rows, in order, as segments. After an error none are left.
    pub async fn write(
        &self,
        batches: BoxStream<'_, Result<RecordBatch>>,
        options: &Arc<WriteOptions>,
    ) -> Result<Written> {
        let mut writer = Writer {
            files: self,
            is_first: options.is_first,
            upload: None,
            whole: Hasher::default(),
            started: Vec::new(),
            finished: Vec::new(),
        };
        let Err(error) = writer.run(batches, options).await else {
            return Ok(Written {
                segments: writer.finished,
                last: LastUpload(writer.upload.into()),
            });
        };
        if let Some(upload) = writer.upload {
            upload.abort().await;
        }
        self.discard(writer.started.iter().copied().map(Segment::path_of).collect()).await;
        if options.is_first {
            self.unmark(writer.started, false).await;
        }
        Err(error)
    }

    /// Copies a segment into another table's store, checking each byte on the way.
    pub async fn copy(&self, record: Arc<Segment>, to: &Store, path: String) -> Result<()> {
        let (mut upload, mut reader) = (to.upload(&path), self.reader(record.clone()));
        for start in (0..record.size).step_by(COPY_BYTES as usize) {
            let range = start..record.size.min(start + COPY_BYTES);
            for bytes in reader.read(&[range]).await? {
                upload.write(bytes).await?;
            }
        }
        upload.finish().await
    }

    /// Copies segments to the same paths in another store, or gives the first that failed.
    ///
    /// After a failure it starts no more, but lets the others end. A write that was only
    /// dropped would go on, and could outlast the caller's clearing up.
    pub async fn copy_all(
        &self,
        records: Vec<Arc<Segment>>,
        to: &Store,
    ) -> Result<(), (Id, Error)> {
        let failure = OnceLock::new();
        let note = &failure;
        let copy = move |record: Arc<Segment>| async move {
            if note.get().is_none()
                && let Err(error) = self.copy(record.clone(), to, record.path()).await
            {
                let _ = note.set((record.id, error));
            }
        };
        futures::stream::iter(records).for_each_concurrent(COPIES_AT_A_TIME, copy).boxed().await;
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Deletes files that no event names. A failure only leaves litter, so it is logged.
    pub async fn discard(&self, paths: Vec<String>) {
        if let Err(error) = self.store.delete_all(paths).await {
            tracing::warn!(%error, "couldn't delete a segment that was never committed");
        }
    }
}

impl Writer<'_> {
    /// May leave the last upload unfinished. Reading, encoding and sending overlap.
    async fn run(
        &mut self,
        batches: BoxStream<'_, Result<RecordBatch>>,
        options: &Arc<WriteOptions>,
    ) -> Result<()> {
        let (outputs, mut encoded) = mpsc::channel(1);
        // An error in the input waits for the upload. One in the upload needn't wait for the input.
        let encode = encode_all(self.files, batches, options, outputs).map(Ok);
        let send = async {
            while let Some((output, is_last)) = encoded.recv().await {
                self.send(output, is_last).await?;
            }
            Ok::<_, Error>(())
        };
        futures::try_join!(encode, send)?.0
    }

    async fn send(&mut self, output: Output, is_last: bool) -> Result<()> {
        let store = &self.files.store;
        if self.upload.is_none() {
            self.started.push(output.id);
            if self.is_first {
                self.files.mark(output.id).await?;
            }
        }
        let (mut whole, pieces) = (std::mem::take(&mut self.whole), output.bytes.clone());
        let size = pieces.iter().map(|bytes| bytes.len() as u64).sum();
        let hash = move || {
            pieces.iter().for_each(|bytes| whole.update(bytes));
            Ok(whole)
        };
        // A local disk takes longer to sync much than a commit takes to get ready, so it starts now.
        let is_left_open = is_last && !(store.tuning().writes_ahead && size >= SYNCED_EARLY_BYTES);
        let (slot, ends) = (&mut self.upload, output.record.is_some() && !is_left_open);
        let write = async {
            let upload = slot.get_or_insert_with(|| store.upload(&Segment::path_of(output.id)));
            for bytes in output.bytes {
                upload.write(bytes).await?;
            }
            LastUpload(slot.take_if(|_| ends).into()).finish().await
        };
        let (hashed, written) = futures::join!(store.compute(size, hash), write);
        self.whole = written.and(hashed)?;
        let hashed = |record| Arc::new(Segment { sha256: self.whole.take(), ..record });
        self.finished.extend(output.record.map(hashed));
        Ok(())
    }
}

/// Takes each output, with whether it is the last.
type Outputs = mpsc::Sender<(Output, bool)>;

async fn encode_all(
    Files { store, layout, .. }: &Files,
    mut batches: BoxStream<'_, Result<RecordBatch>>,
    options: &Arc<WriteOptions>,
    outputs: Outputs,
) -> Result<()> {
    let memory = Reservation::of(options.pool.as_ref());
    let mut rolling = RollingEncoder::new(options.clone(), layout.clone(), memory.another());
    let mut gathered = gather(&mut batches, options.piece_bytes(), memory.another()).await?;
    while !gathered.is_end {
        let next = gather(&mut batches, options.piece_bytes(), memory.another());
        (rolling, gathered) = futures::try_join!(encode(store, rolling, gathered, &outputs), next)?;
    }
    encode(store, rolling, gathered, &outputs).await.map(drop)
}

async fn encode(
    store: &Store,
    mut rolling: RollingEncoder,
    Gathered { batches, is_end, memory: _held }: Gathered,
    outputs: &Outputs,
) -> Result<RollingEncoder> {
    rolling.push(batches);
    loop {
        let work = rolling.work_bytes();
        let advance = move || rolling.advance(is_end).map(|output| (rolling, output));
        let output;
        (rolling, output) = store.compute(work, advance).await?;
        if let Some(output) = output {
            // The receiver ends early only with an error of its own.
            let _ = outputs.send((output, is_end && rolling.is_idle())).await;
        }
        if rolling.is_idle() {
            return Ok(rolling);
        }
    }
}

/// The next batches, until they hold on to `bytes` of memory, or to all that they may.
async fn gather(
    input: &mut BoxStream<'_, Result<RecordBatch>>,
    bytes: usize,
    memory: Reservation,
) -> Result<Gathered> {
    let (mut batches, mut held) = (Vec::new(), 0);
    while let Some(batch) = input.try_next().await? {
        held += batch.get_array_memory_size();
        batches.push(batch);
        // A slice counts its whole buffer, which is its owner's to reserve.
        if !memory.may_hold(held.min(bytes)) || held >= bytes || batches.len() == GATHERED_BATCHES {
            return Ok(Gathered { batches, is_end: false, memory });
        }
    }
    Ok(Gathered { batches, is_end: true, memory })
}
