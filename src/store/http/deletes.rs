//! Deleting on a store that has no batch delete.
//!
//! The clients for S3 and Azure send even one delete as a batch. Where that is refused, the
//! plain request is sent in its place, and its success is reported as the batch's.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use object_store::HeaderValue;
use object_store::client::{
    HttpClient, HttpError, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
};

use super::wire::has_parameter;
use crate::error::is_transient;

/// One service's way to delete in batches.
#[async_trait]
pub trait Batches: fmt::Debug + Send + Sync + 'static {
    fn is_batch(&self, request: &HttpRequest) -> bool;

    /// The plain request, if the batch is of one object.
    async fn unpack(&self, batch: &HttpRequest) -> Option<HttpRequest>;

    fn success(&self) -> HttpResponse;
}

#[derive(Debug)]
pub struct SingleDeletes<B> {
    client: HttpClient,
    batches: B,
    lacks_batches: AtomicBool,
}

impl<B> SingleDeletes<B> {
    pub fn new(client: HttpClient, batches: B) -> Self {
        Self { client, batches, lacks_batches: AtomicBool::new(false) }
    }
}

#[async_trait]
impl<B: Batches> HttpService for SingleDeletes<B> {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method() != "POST" || !self.batches.is_batch(&request) {
            return self.client.execute(request).await;
        }
        let Some(single) = self.batches.unpack(&request).await else {
            return self.client.execute(request).await;
        };
        if !self.lacks_batches.load(Ordering::Relaxed) {
            let response = self.client.execute(request).await?;
            if response.status().is_success() || is_transient(response.status().as_u16()) {
                return Ok(response);
            }
        }
        let response = self.client.execute(single).await?;
        if !response.status().is_success() && response.status() != 404 {
            return Ok(response);
        }
        self.lacks_batches.store(true, Ordering::Relaxed);
        Ok(self.batches.success())
    }
}

pub fn delete_request(url: &str) -> Option<HttpRequest> {
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.method_mut() = "DELETE".parse().ok()?;
    *request.uri_mut() = url.parse().ok()?;
    Some(request)
}

/// Its batch holds each plain request, signed.
#[derive(Debug)]
pub struct Azure;

#[async_trait]
impl Batches for Azure {
    fn is_batch(&self, request: &HttpRequest) -> bool {
        has_parameter(request, "comp=batch")
    }

    async fn unpack(&self, batch: &HttpRequest) -> Option<HttpRequest> {
        let body = str::from_utf8(batch.body().as_bytes()?).ok()?;
        let [_, inner] = body.split("\r\nDELETE ").collect::<Vec<_>>()[..] else {
            return None;
        };
        let (mut lines, url) = (inner.lines(), batch.uri());
        let (target, container) = (lines.next()?.split(' ').next()?, format!("{}/", url.path()));
        // The target lacks some or all of an endpoint's own path.
        let mut starts = container.match_indices('/').map(|(at, _)| container.split_at(at));
        let (base, _) = starts.find(|(_, rest)| target.starts_with(rest))?;
        let mut single =
            delete_request(&format!("{}://{}{base}{target}", url.scheme()?, url.authority()?))?;
        for (name, value) in lines.map_while(|line| line.split_once(": ")) {
            single.headers_mut().extend([(Some(name.parse().ok()?), value.parse().ok()?)]);
        }
        Some(single)
    }

    fn success(&self) -> HttpResponse {
        let body = "--b\r\nContent-ID: 0\r\n\r\nHTTP/1.1 202 Accepted\r\n\r\n--b--\r\n";
        let mut response = HttpResponse::new(body.to_owned().into());
        let kind = HeaderValue::from_static("multipart/mixed; boundary=b");
        response.headers_mut().insert("content-type", kind);
        response
    }
}
