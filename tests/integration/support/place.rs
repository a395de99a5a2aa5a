//! Where the tests keep their tables: in folders, or on the S3 server that
//! `LEDGERLAKE_TEST_S3` names. That must be a server of the tests' own, on loopback.

use std::cell::RefCell;
use std::sync::Arc;

use ledgerlake::Location;
use ledgerlake::object_store::local::LocalFileSystem;
use ledgerlake::object_store::memory::InMemory;
use ledgerlake::object_store::prefix::PrefixStore;
use ledgerlake::object_store::{ObjectStore, parse_url_opts};
use tempfile::TempDir;

thread_local! {
    /// Each test has a thread of its own, and its folders end with that.
    static FOLDERS: RefCell<Vec<TempDir>> = RefCell::default();
}

/// With these, no client looks for a server or for credentials anywhere else.
pub fn s3_options(endpoint: &str) -> Vec<(&'static str, String)> {
    assert!(endpoint.starts_with("http://127.0.0.1:"), "{endpoint} isn't on loopback");
    vec![
        ("endpoint", endpoint.to_owned()),
        ("region", "us-east-1".to_owned()),
        ("access_key_id", "ledgerlake".to_owned()),
        ("secret_access_key", "loopback-only".to_owned()),
    ]
}

pub fn s3_server() -> Option<String> {
    std::env::var("LEDGERLAKE_TEST_S3").ok()
}

/// A table's place, as the program takes it.
#[derive(Clone)]
pub struct Place {
    pub table: String,
    pub options: Vec<(&'static str, String)>,
}

impl Place {
    pub fn new() -> Self {
        if let Some(server) = s3_server() {
            let table = format!("s3://tests/{:016x}/t", rand::random::<u64>());
            return Self { table, options: s3_options(&server) };
        }
        let folder = tempfile::tempdir().unwrap();
        let table = folder.path().join("t").display().to_string();
        FOLDERS.with_borrow_mut(|folders| folders.push(folder));
        Self { table, options: Vec::new() }
    }

    pub fn location(&self) -> Location {
        let location = Location::from(&self.table);
        self.options
            .iter()
            .fold(location, |location, (name, value)| location.with_storage_option(name, value))
    }

    /// The table's objects, reached without the library.
    pub fn objects(&self) -> Arc<dyn ObjectStore> {
        let Ok(url) = self.table.parse::<url::Url>() else {
            return Arc::new(LocalFileSystem::new_with_prefix(&self.table).unwrap());
        };
        let options = self.options.iter().cloned().chain([("allow_http", "true".to_owned())]);
        let (store, prefix) = parse_url_opts(&url, options).unwrap();
        Arc::new(PrefixStore::new(store, prefix))
    }

    #[cfg(feature = "cli")]
    pub fn flags(&self) -> Vec<String> {
        self.options
            .iter()
            .map(|(name, value)| format!("--storage-option={name}={value}"))
            .collect()
    }
}

/// An empty place for a table.
pub fn anywhere() -> Location {
    Place::new().location()
}

/// An empty object store: on the server if there is one, or else in memory.
pub fn any_objects() -> Arc<dyn ObjectStore> {
    if s3_server().is_some() { Place::new().objects() } else { Arc::new(InMemory::new()) }
}
