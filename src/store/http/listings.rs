//! Takes the keys that no table uses out of listings, before a client parses them.
//!
//! A client fails a whole page for one key such as `a//b` or `a/../b`, with no way to go on.
//! And it reads the folder marker `a/` as the object `a`.

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::path::Path;

use super::wire::{has_parameter, text_of};

/// The element of an entry, the one inside that has its key, and how such a key ends.
/// The first two are those of S3 and GCS, and the others Azure's.
const ENTRIES: [(&str, &str, &str); 4] = [
    ("Contents", "Key", ""),
    ("CommonPrefixes", "Prefix", "/"),
    ("Blob", "Name", ""),
    ("BlobPrefix", "Name", "/"),
];

#[derive(Debug)]
pub struct ValidKeys(pub HttpClient);

#[async_trait]
impl HttpService for ValidKeys {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = ["list-type=2", "comp=list"].iter().any(|is| has_parameter(&request, is));
        let response = self.0.execute(request).await?;
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let page = String::from_utf8_lossy(&body.bytes().await?).into_owned();
        Ok(HttpResponse::from_parts(head, ENTRIES.iter().fold(page, without_odd_keys).into()))
    }
}

fn without_odd_keys(page: String, (entry, name, end): &(&str, &str, &str)) -> String {
    let is_valid = |key: String| {
        let key = key.strip_suffix(end).unwrap_or(&key);
        Path::parse(key).is_ok_and(|path| path.as_ref() == key)
    };
    let [open, close, key] = [format!("<{entry}>"), format!("</{entry}>"), format!("<{name}>")];
    let is_odd = |entry: &str| entry.contains(&key) && !text_of(entry, name).is_some_and(is_valid);
    let pieces = page.split_inclusive(&close).map(|piece| match piece.split_once(&open) {
        Some((before, entry)) if entry.ends_with(&close) && is_odd(entry) => before,
        _ => piece,
    });
    pieces.collect()
}
