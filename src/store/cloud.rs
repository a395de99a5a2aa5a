//! A prefix in an object store: a cloud's bucket, or a store of the embedder's.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use url::Url;

use super::backend::{Backend, Claim, Probe, Tuning, content_matches, unfit};
use super::retry::persist;
use super::secrets::Secrets;
use crate::error::{Error, ErrorKind, Result, http_status, proves_not_applied};

/// How often an object is sent while it is neither there nor surely absent, and the first wait.
const SENDS: u32 = 4;
const RESEND_AFTER: Duration = Duration::from_millis(25);

pub struct Cloud {
    objects: Arc<dyn ObjectStore>,
    root: String,
    secrets: Secrets,
}

impl Cloud {
    /// `root` is the prefix as other tools would name it.
    pub fn new(objects: Arc<dyn ObjectStore>, prefix: Path, root: &str, secrets: Secrets) -> Self {
        let objects = Arc::new(PrefixStore::new(objects, prefix));
        Self { objects, root: root.trim_end_matches('/').to_owned(), secrets }
    }
}

/// Whether a put-if-absent was told that the name is taken. Azure may call that a precondition.
fn is_taken(error: &object_store::Error) -> bool {
    use object_store::Error::{AlreadyExists, Precondition};
    matches!(error, AlreadyExists { .. } | Precondition { .. })
}

fn is_unsupported(error: &object_store::Error) -> bool {
    use object_store::Error::{NotImplemented, NotSupported};
    matches!(error, NotImplemented { .. } | NotSupported { .. }) || http_status(error) == Some(501)
}

#[async_trait]
impl Backend for Cloud {
    fn objects(&self) -> &dyn ObjectStore {
        &*self.objects
    }

    #[cfg(any(feature = "delta", feature = "iceberg"))]
    fn shared(&self) -> Option<Arc<dyn ObjectStore>> {
        Some(self.objects.clone())
    }

    fn failure(&self, error: object_store::Error) -> Error {
        self.secrets.hide(&error)
    }

    fn tuning(&self) -> Tuning {
        Tuning { parts_in_flight: 4, writes_ahead: false, may_be_export: false, is_remote: true }
    }

    fn full_path(&self, path: &str) -> String {
        if self.root.is_empty() { path.to_owned() } else { format!("{}/{path}", self.root) }
    }

    fn url(&self) -> Option<String> {
        self.root.contains("://").then(|| self.root.clone())
    }

    fn child(&self, name: &str) -> Option<Arc<dyn Backend>> {
        let root = match Url::parse(&self.root).ok().filter(Url::has_host) {
            Some(mut url) => {
                url.path_segments_mut().ok()?.pop_if_empty().push(name);
                url.into()
            }
            None => self.full_path(name),
        };
        let prefix = Path::parse(name).ok()?;
        Some(Arc::new(Self::new(self.objects.clone(), prefix, &root, self.secrets.clone())))
    }

    async fn children(&self) -> Result<Vec<String>> {
        let listed = self.objects.list_with_delimiter(None).await;
        let prefixes = listed.map_err(|error| self.failure(error))?.common_prefixes;
        Ok(prefixes.into_iter().map(String::from).collect())
    }

    async fn names(&self, prefix: &'static str, after: Option<String>) -> Result<Vec<String>> {
        let listing = match after {
            Some(after) => self.objects.list_with_offset(Some(&prefix.into()), &after.into()),
            None => self.objects.list(Some(&prefix.into())),
        };
        let names = listing.map_ok(|object| object.location.into()).try_collect().await;
        names.map_err(|error| self.failure(error))
    }

    /// A request that got no clear answer may still be on its way, and a client that sends
    /// one twice can be told that it conflicts with itself. So the same bytes are sent again
    /// until some object has the name: only then can none of ours land later.
    async fn put_if_absent(
        &self,
        path: &str,
        bytes: Bytes,
        ready: BoxFuture<'_, Result<()>>,
    ) -> Result<Claim> {
        ready.await?;
        let (path, mut sends) = (path.into(), 0);
        loop {
            let put = self.objects.put_opts(&path, bytes.clone().into(), PutMode::Create.into());
            let Err(failure) = put.await else {
                return Ok(Claim::Won);
            };
            sends += 1;
            let is_refused = sends == 1 && proves_not_applied(&failure);
            let (taken, failure) = (is_taken(&failure), self.failure(failure));
            let is_lasting = !taken && failure.kind() != ErrorKind::Unavailable;
            match content_matches(self.objects(), &path, &bytes).await {
                Ok(Some(true)) => return Ok(Claim::Won),
                Ok(Some(false)) => return Ok(Claim::Lost),
                _ if is_refused => return Err(failure),
                _ if is_lasting || sends == SENDS => return Ok(Claim::Unknown(failure)),
                _ => tokio::time::sleep(RESEND_AFTER * 4_u32.pow(sends - 1)).await,
            }
        }
    }

    async fn probe(&self, path: &str, leave: &(dyn Fn() + Sync)) -> Result<Option<Probe>> {
        leave();
        let path = Path::from(path);
        let create =
            || persist(|| self.objects.put_opts(&path, "probe".into(), PutMode::Create.into()));
        match create().await {
            Err(error) if is_unsupported(&error) => return Err(unfit(self, "the store lacks it")),
            // A client that sends a put twice is told that the object exists.
            Err(error) if !is_taken(&error) => return Err(self.failure(error)),
            _ => {}
        }
        let taken = Instant::now();
        match futures::join!(create(), self.objects.head(&path)) {
            (Ok(_), _) => Ok(None),
            (Err(error), _) if !is_taken(&error) => Err(self.failure(error)),
            (_, Err(object_store::Error::NotFound { .. })) => Ok(None),
            (_, Err(error)) => Err(self.failure(error)),
            (_, Ok(found)) => Ok(Some(Probe { store_time: found.last_modified, taken })),
        }
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.root.is_empty() { "the root of the store" } else { &self.root })
    }
}
