//! A folder or a prefix that has tables one level below it.

use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use url::Url;

use super::{Store, event_path};
use crate::error::{ErrorKind, Result};

impl Store {
    /// `None` for a name that would lead anywhere but one level down.
    pub fn child(&self, name: &str) -> Option<Self> {
        let is_one_part = !name.is_empty() && !name.contains(['/', '\\']);
        let prefix = Path::parse(name).ok().filter(|_| is_one_part)?;
        if let Some(folder) = &self.folder {
            return folder.child(name).map(Self::of_folder);
        }
        let root = match Url::parse(&self.root).ok().filter(Url::has_host) {
            Some(mut url) => {
                url.path_segments_mut().ok()?.pop_if_empty().push(name);
                url.into()
            }
            None => self.full_path(name),
        };
        let child = Self::under(self.objects.clone(), prefix, &root);
        Some(Self { secrets: self.secrets.clone(), ..child })
    }

    /// The names of the children that have a first event. None of them is read.
    pub async fn list_tables(&self) -> Result<Vec<String>> {
        let names = match &self.folder {
            Some(folder) => folder.list_children().await?,
            None => {
                let listed = self.objects.list_with_delimiter(None).await;
                let prefixes = listed.map_err(|error| self.failure(error))?.common_prefixes;
                prefixes.into_iter().map(String::from).collect()
            }
        };
        let has_event = |store: Self, name: String| async move {
            let Some(child) = store.child(&name) else {
                return Ok(false);
            };
            match child.head(&event_path(0)).await {
                // Such as a folder that only its owner may enter. A query that names it is told.
                Err(error) if error.kind() != ErrorKind::Unavailable => Ok(false),
                found => Ok(found?.is_some()),
            }
        };
        let found = self.each(names.into_iter().map(|name| (name, 0)), has_event);
        let tables = found.filter_map(|(name, has_event)| async move {
            has_event.map(|has_event| has_event.then_some(name)).transpose()
        });
        tables.try_collect().await
    }
}
