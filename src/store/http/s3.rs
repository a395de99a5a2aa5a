//! What only some S3 buckets need: plain deletes, and checksums for Object Lock.
//!
//! Neither is used before a store has refused a request for want of it, since no checksum
//! is accepted by all of them.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body::Body;
use md5::{Digest, Md5};
use object_store::CredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::deletes::{Batches, SingleDeletes, delete_request};
use super::wire::{has_parameter, text_of};

/// What a signature wants encoded in a path.
const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

pub fn adapt(client: HttpClient, signer: &Signer) -> HttpClient {
    let checksums = Checksums { client, signer: signer.clone(), are_needed: false.into() };
    HttpClient::new(SingleDeletes::new(HttpClient::new(checksums), Deletes(signer.clone())))
}

/// The store's credentials. They may hold a client with this in it, so the link is weak.
#[derive(Clone, Debug, Default)]
pub struct Signer(Arc<OnceLock<Weak<dyn CredentialProvider<Credential = AwsCredential>>>>);

impl Signer {
    pub fn use_credentials(&self, credentials: &AwsCredentialProvider) {
        self.0.get_or_init(|| Arc::downgrade(credentials));
    }

    /// Signs `request` if the client signed `original`, and for the same region.
    async fn sign(&self, mut request: HttpRequest, original: &HttpRequest) -> Option<HttpRequest> {
        let Some(signature) = original.headers().get("authorization") else {
            return Some(request);
        };
        let region =
            signature.to_str().ok()?.split_once("/s3/aws4_request")?.0.rsplit('/').next()?;
        let credential = self.0.get()?.upgrade()?.get_credential().await.ok()?;
        let digest = request.headers().get("x-amz-content-sha256").map(hex::decode);
        AwsAuthorizer::new(&credential, "s3", region)
            .with_sign_payload(!matches!(digest, Some(Err(_))))
            .with_request_payer(original.headers().contains_key("x-amz-request-payer"))
            .authorize(&mut request, digest.and_then(Result::ok).as_deref());
        Some(request)
    }
}

#[derive(Debug)]
struct Deletes(Signer);

#[async_trait]
impl Batches for Deletes {
    fn is_batch(&self, request: &HttpRequest) -> bool {
        has_parameter(request, "delete")
    }

    async fn unpack(&self, batch: &HttpRequest) -> Option<HttpRequest> {
        let body = str::from_utf8(batch.body().as_bytes()?).ok()?;
        let key = text_of(body, "Key").filter(|_| body.matches("<Key>").count() == 1)?;
        let url = batch.uri().to_string();
        let bucket = url.split('?').next()?.trim_end_matches('/');
        let single = delete_request(&format!("{bucket}/{}", utf8_percent_encode(&key, ENCODED)))?;
        self.0.sign(single, batch).await
    }

    fn success(&self) -> HttpResponse {
        let body = "<DeleteResult><Deleted><Key>-</Key></Deleted></DeleteResult>";
        HttpResponse::new(body.to_owned().into())
    }
}

/// Adds `Content-MD5`. Unlike the newer checksums, it needn't be announced at an upload's start.
#[derive(Debug)]
struct Checksums {
    client: HttpClient,
    signer: Signer,
    are_needed: AtomicBool,
}

impl Checksums {
    async fn add_to(&self, original: &HttpRequest) -> Option<HttpRequest> {
        let (mut request, mut body, mut md5) =
            (original.clone(), original.body().clone(), Md5::new());
        while let Some(frame) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
            md5.update(frame.ok()?.data_ref()?);
        }
        let checksum = BASE64_STANDARD.encode(md5.finalize()).parse().ok()?;
        request.headers_mut().insert("content-md5", checksum);
        self.signer.sign(request, original).await
    }
}

#[async_trait]
impl HttpService for Checksums {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method() != "PUT" {
            return self.client.execute(request).await;
        }
        if !self.are_needed.load(Ordering::Relaxed) {
            let response = self.client.execute(request.clone()).await?;
            if response.status() != 400 {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            let words = body.bytes().await?;
            if !String::from_utf8_lossy(&words).to_lowercase().contains("content-md5") {
                return Ok(HttpResponse::from_parts(head, words.into()));
            }
            self.are_needed.store(true, Ordering::Relaxed);
        }
        self.client.execute(self.add_to(&request).await.unwrap_or(request)).await
    }
}
