//! Timeouts that end a silent request, and not a slow one.
//!
//! The clients' own `timeout` is for a whole request, however many bytes it moves.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions};
use tokio::time::Sleep;

/// The client doesn't show how much of a request has left. So that gets the timeout once more
/// for each so many bytes, which at 30 seconds asks for 70 kbit/s.
const SENT_BYTES_PER_TIMEOUT: usize = 256 << 10;

#[derive(Debug)]
pub struct Timeouts {
    client: HttpClient,
    timeout: Duration,
}

impl Timeouts {
    pub fn connect(options: &ClientOptions) -> object_store::Result<Self> {
        let given = options.get_config_value(&ClientConfigKey::Timeout);
        let timeout = given.map_or(Ok(Duration::MAX), |text| humantime::parse_duration(&text));
        let timeout = timeout.map_err(|_| object_store::Error::Generic {
            store: "Config",
            source: "timeout must be a duration such as 30s".into(),
        })?;
        let client =
            ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        Ok(Self { client, timeout })
    }
}

fn timed_out(waited: Duration) -> HttpError {
    let words = format!("timed out after {}", humantime::format_duration(waited));
    HttpError::new(HttpErrorKind::Timeout, io::Error::new(io::ErrorKind::TimedOut, words))
}

#[async_trait]
impl HttpService for Timeouts {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let times = 1 + request.body().content_length() / SENT_BYTES_PER_TIMEOUT;
        let allowed = self.timeout.saturating_mul(times.try_into().unwrap_or(u32::MAX));
        let answered = tokio::time::timeout(allowed, self.client.execute(request)).await;
        let watch = |body| WatchedBody { body, timeout: self.timeout, silence: None };
        Ok(answered.map_err(|_| timed_out(allowed))??.map(watch).map(HttpResponseBody::new))
    }
}

/// Fails once its reader has waited `timeout` for the next bytes.
struct WatchedBody {
    body: HttpResponseBody,
    timeout: Duration,
    silence: Option<Pin<Box<Sleep>>>,
}

impl Body for WatchedBody {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let Self { body, timeout, silence } = &mut *self;
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(context) {
            *silence = None;
            return Poll::Ready(frame);
        }
        let timer = silence.get_or_insert_with(|| Box::pin(tokio::time::sleep(*timeout)));
        ready!(timer.as_mut().poll(context));
        Poll::Ready(Some(Err(timed_out(*timeout))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
