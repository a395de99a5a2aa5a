//! A folder's side of the `ObjectStore` trait.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use ledgerlake_core::event::file_id_at;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};

use super::disk::DiskOp;
use super::durable::StagedFile;
use super::files::{Folder, blocking, read_range, store_error};
use super::listing;

const STORED: PutResult = PutResult { e_tag: None, version: None };

impl Folder {
    fn unsupported(&self, location: &Path) -> object_store::Error {
        store_error(&self.file(location), io::ErrorKind::Unsupported.into())
    }
}

/// Each is shorter than asked for if the file is.
fn read_ranges(mut file: &File, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    let size = file.metadata()?.len();
    let read = |range: &Range<u64>| {
        file.seek(SeekFrom::Start(range.start))?;
        read_range(file, range.end.min(size).saturating_sub(range.start))
    };
    ranges.iter().map(read).collect()
}

#[async_trait]
impl ObjectStore for Folder {
    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        opts: PutOptions,
    ) -> Result<PutResult> {
        if opts.mode != PutMode::Overwrite {
            return Err(self.unsupported(location));
        }
        let (folders, is_segment) = (self.folders.clone(), file_id_at(location.as_ref()).is_some());
        let put = move |path: &std::path::Path| {
            let staged = match is_segment {
                true => StagedFile::in_place(path, &folders)?,
                false => StagedFile::create(path, &folders)?,
            };
            staged.write_at(0, &payload)?;
            staged.publish()
        };
        blocking(self.file(location), put).await.map(|()| STORED)
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let (path, folders) = (self.file(location), self.folders.clone());
        let staged = blocking(path.clone(), move |path| StagedFile::create(path, &folders)).await?;
        Ok(Box::new(FolderUpload { staged: Arc::new(staged), path, offset: 0 }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let name = location.clone();
        let get = move |path: &std::path::Path| {
            let (found, payload) = if options.head {
                (fs::metadata(path)?, GetResultPayload::Stream(futures::stream::empty().boxed()))
            } else {
                let file = File::open(path)?;
                (file.metadata()?, GetResultPayload::File(file, path.to_owned()))
            };
            if found.is_dir() {
                return Err(io::ErrorKind::NotFound.into());
            }
            let meta = listing::describe(name, &found)?;
            let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
            let range = range.map_err(io::Error::other)?;
            Ok(GetResult { payload, range, meta, attributes: Default::default() })
        };
        self.read(location, get).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let ranges = ranges.to_vec();
        self.read(location, move |path| read_ranges(&File::open(path)?, &ranges)).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let (root, folders) = (self.root.clone(), self.folders.clone());
        let delete = move |location: Path| {
            let folders = folders.clone();
            blocking(root.join(location.as_ref()), move |path| {
                folders.take(DiskOp::Remove(path)).map(|()| location)
            })
        };
        locations.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (root, prefix) = (self.root.clone(), prefix.map(Path::to_string).unwrap_or_default());
        let listed = blocking(root.join(&prefix), move |_| listing::list(&root, &prefix));
        listed.map_ok(|objects| futures::stream::iter(objects).map(Ok)).try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(self.unsupported(&Path::default()))
    }

    async fn copy_opts(&self, _: &Path, to: &Path, _: CopyOptions) -> Result<()> {
        Err(self.unsupported(to))
    }
}

#[derive(Debug)]
struct FolderUpload {
    staged: Arc<StagedFile>,
    path: PathBuf,
    offset: u64,
}

#[async_trait]
impl MultipartUpload for FolderUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (staged, offset) = (self.staged.clone(), self.offset);
        self.offset += data.content_length() as u64;
        blocking(self.path.clone(), move |_| staged.write_at(offset, &data)).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let staged = self.staged.clone();
        blocking(self.path.clone(), move |_| staged.publish()).await.map(|()| STORED)
    }

    async fn abort(&mut self) -> Result<()> {
        let staged = self.staged.clone();
        blocking(self.path.clone(), move |_| staged.discard()).await
    }
}
