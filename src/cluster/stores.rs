//! How an executor reaches the tables that plans name.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::execution::runtime_env::RuntimeEnv;
use lru::LruCache;

use crate::error::Result;
use crate::segment::Files;
use crate::store::{Location, Store};

const CLIENTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

#[derive(Clone)]
pub struct Stores {
    pub options: Vec<(String, String)>,
    clients: Arc<Mutex<LruCache<String, Store>>>,
}

impl Stores {
    /// Connections are kept between tasks, but nothing that was read. Each task finds the
    /// files as they are now, whoever asked before.
    pub async fn files(&self, url: &str, runtime: &RuntimeEnv) -> Result<Files> {
        let options = self.options.iter();
        let location = options
            .fold(Location::from(url), |to, (name, text)| to.with_storage_option(name, text));
        let registry = &runtime.object_store_registry;
        // A registered store may differ from one session to the next.
        if url.parse().is_ok_and(|url| registry.get_store(&url).is_ok()) {
            return location.connect(Some(runtime)).await.map(Files::new);
        }
        if let Some(store) = self.clients().get(url) {
            return Ok(Files::new(store.clone()));
        }
        let store = location.connect(None).await?;
        self.clients().put(url.to_owned(), store.clone());
        Ok(Files::new(store))
    }

    fn clients(&self) -> MutexGuard<'_, LruCache<String, Store>> {
        self.clients.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with_options(options: Vec<(String, String)>) -> Self {
        Self { options, clients: Arc::new(Mutex::new(LruCache::new(CLIENTS))) }
    }
}

/// The options may be credentials.
impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stores").finish_non_exhaustive()
    }
}
