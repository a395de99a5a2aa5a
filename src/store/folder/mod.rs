//! A local folder as an object store whose writes survive a power cut.
//!
//! `LocalFileSystem` never syncs, so writing is done here.

mod durable;
mod listing;

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};

pub use durable::is_staged;
use durable::{Folders, StagedFile};

const STORED: PutResult = PutResult { e_tag: None, version: None };

#[derive(Debug)]
pub struct Folder {
    root: PathBuf,
    folders: Arc<Folders>,
    /// Made on first use, because it needs the folder to exist.
    reader: OnceLock<LocalFileSystem>,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { folders: Arc::new(Folders::under(root.clone())), root, reader: OnceLock::new() }
    }

    fn reader(&self) -> Result<&LocalFileSystem> {
        if let Some(reader) = self.reader.get() {
            return Ok(reader);
        }
        std::fs::metadata(&self.root).map_err(|error| store_error(&self.root, error))?;
        let reader = LocalFileSystem::new_with_prefix(&self.root)?;
        Ok(self.reader.get_or_init(|| reader))
    }

    fn file(&self, location: &Path) -> PathBuf {
        self.root.join(location.as_ref())
    }

    fn list_after(
        &self,
        prefix: Option<&Path>,
        after: String,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let (root, prefix) = (self.root.clone(), prefix.map(Path::to_string).unwrap_or_default());
        let listed = blocking(root.join(&prefix), move |_| listing::list(&root, &prefix, &after));
        listed.map_ok(|objects| futures::stream::iter(objects).map(Ok)).try_flatten_stream().boxed()
    }
}

/// Shorter than `range` if the file is. `LocalFileSystem` would fill the buffer
/// with zeros first, which shows in a scan's time.
fn read_range(mut file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let length = range.end.min(file.metadata()?.len()).saturating_sub(range.start);
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(SeekFrom::Start(range.start))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// A whole file, if it is there and `check_size` lets it be read. This blocks.
pub fn read_file(
    path: &std::path::Path,
    check_size: impl FnOnce(u64) -> crate::Result<()>,
) -> crate::Result<Option<Bytes>> {
    let failed = |error| store_error(path, error);
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
    let Some((found, mut file)) =
        super::found(opened.map_err(failed))?.filter(|(found, _)| found.is_file())
    else {
        return Ok(None);
    };
    check_size(found.len())?;
    let mut bytes = vec![0; found.len() as usize];
    file.read_exact(&mut bytes).map_err(failed)?;
    Ok(Some(bytes.into()))
}

fn store_error(path: &std::path::Path, error: io::Error) -> object_store::Error {
    let path = path.display().to_string();
    let source = Box::new(PathError { path: path.clone(), error });
    match source.error.kind() {
        io::ErrorKind::NotFound => object_store::Error::NotFound { path, source },
        io::ErrorKind::AlreadyExists => object_store::Error::AlreadyExists { path, source },
        _ => object_store::Error::Generic { store: "file", source },
    }
}

#[derive(Debug)]
struct PathError {
    path: String,
    error: io::Error,
}

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.error)
    }
}

impl std::error::Error for PathError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}

/// Works on `path` away from the async threads.
async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&std::path::Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(move || work(&path).map_err(|error| store_error(&path, error)))
        .await?
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.display().fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Folder {
    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        opts: PutOptions,
    ) -> Result<PutResult> {
        let folders = self.folders.clone();
        let put = move |path: &std::path::Path| {
            let staged = StagedFile::create(path, &folders)?;
            staged.write_at(0, &payload)?;
            match opts.mode {
                PutMode::Create => staged.publish_if_absent(),
                PutMode::Overwrite => staged.publish(),
                PutMode::Update(_) => Err(io::ErrorKind::Unsupported.into()),
            }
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
        self.reader()?.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let ranges = ranges.to_vec();
        let read = move |path: &std::path::Path| {
            let file = File::open(path)?;
            ranges.into_iter().map(|range| read_range(&file, range)).collect()
        };
        blocking(self.file(location), read).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let root = self.root.clone();
        let delete = move |location: Path| {
            blocking(root.join(location.as_ref()), |path| {
                std::fs::remove_file(path).map(|()| location)
            })
        };
        locations.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_after(prefix, String::new())
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_after(prefix, offset.to_string())
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.reader()?.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, _: &Path, to: &Path, _: CopyOptions) -> Result<()> {
        // `LocalFileSystem`'s copy would not be durable, and tables never copy.
        Err(store_error(&self.file(to), io::ErrorKind::Unsupported.into()))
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
