//! What lies between the cloud clients and the network, where their options don't reach.
//!
//! Each layer is an `HttpService` around the next. The clients' retries are outside them all.

mod deletes;
mod listings;
#[cfg(feature = "s3")]
mod s3;
mod timeouts;
mod wire;

use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector};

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
