//! What lies between the cloud clients and the network, where their options don't reach.
//!
//! Each layer is an `HttpService` around the next. The clients' retries are outside them all.

mod deletes;
mod listings;
#[cfg(feature = "s3")]
mod s3;
mod timeouts;

use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpRequest};

/// For one store.
#[derive(Clone, Debug, Default)]
pub struct Connector {
    #[cfg(feature = "s3")]
    signer: s3::Signer,
}

#[cfg(feature = "s3")]
impl Connector {
    pub fn sign_as(&self, store: &object_store::aws::AmazonS3) {
        self.signer.use_credentials(store.credentials());
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = HttpClient::new(timeouts::Timeouts::connect(options)?);
        let client = HttpClient::new(listings::ValidKeys(client));
        #[cfg(feature = "s3")]
        let client = s3::adapt(client, &self.signer);
        Ok(HttpClient::new(deletes::SingleDeletes::new(client, deletes::Azure)))
    }
}

fn has_parameter(request: &HttpRequest, parameter: &str) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|given| given == parameter))
}

/// The text of the first element of this name, if it is there and well formed.
fn text_of(xml: &str, name: &str) -> Option<String> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(quick_xml::escape::unescape(rest.split('<').next()?).ok()?.into_owned())
}
