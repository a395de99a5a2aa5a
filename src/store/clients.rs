//! The clients for S3, Google Cloud Storage and Azure, from a URL and options.
//!
//! No message here quotes an option's value, which may be a secret.

use std::fmt;
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::path::Path;
use url::Url;

use super::Store;
use super::cloud::Cloud;
use super::secrets::Secrets;
use crate::error::{Error, Result};

/// Names in lower case, with their values. A later one overrides an earlier.
type Options = [(String, String)];

struct Service {
    schemes: &'static [&'static str],
    /// The cargo feature that brings the client.
    feature: &'static str,
    /// What its environment variables start with, in lower case.
    variables: &'static [&'static str],
    client: Option<Client>,
}

struct Client {
    knows: fn(&str) -> bool,
    build: fn(&Url, &Options) -> object_store::Result<Arc<dyn ObjectStore>>,
}

/// The three builders have the same methods, but share no trait.
macro_rules! client {
    ($feature:literal, $module:ident, $builder:ident, $key:ident $(, $then:ident)?) => {{
        #[cfg(feature = $feature)]
        let client = Some(Client {
            knows: |name| name.parse::<object_store::$module::$key>().is_ok(),
            build: |url, options| {
                let mut builder = object_store::$module::$builder::from_env();
                for (name, value) in options {
                    builder = builder.with_config(name.parse()?, value);
                }
                let http = super::http::Connector::default();
                let store =
                    builder.with_url(url.as_str()).with_http_connector(http.clone()).build()?;
                $(http.$then(&store);)?
                Ok(Arc::new(store))
            },
        });
        #[cfg(not(feature = $feature))]
        let client = None;
        client
    }};
}

const SERVICES: [Service; 3] = [
    Service {
        schemes: &["s3", "s3a"],
        feature: "s3",
        variables: &["aws_"],
        client: client!("s3", aws, AmazonS3Builder, AmazonS3ConfigKey, sign_as),
    },
    Service {
        schemes: &["gs"],
        feature: "gcs",
        variables: &["google_"],
        client: client!("gcs", gcp, GoogleCloudStorageBuilder, GoogleConfigKey),
    },
    Service {
        schemes: &["az", "azure", "abfs", "abfss"],
        feature: "azure",
        variables: &["azure_"],
        client: client!("azure", azure, MicrosoftAzureBuilder, AzureConfigKey),
    },
];

pub fn is_scheme(name: &str) -> bool {
    SERVICES.iter().any(|service| service.schemes.contains(&name))
}

pub fn connect(url: &Url, given: &Options) -> Result<Store> {
    let scheme = url.scheme();
    let service = SERVICES.iter().find(|service| service.schemes.contains(&scheme));
    let service = service.ok_or_else(|| {
        Error::bad_input(format!(
            "{scheme}:// URLs aren't supported; give a folder, or a URL with file, s3, gs or az"
        ))
    })?;
    let client = service.client.as_ref().ok_or_else(|| {
        Error::bad_input(format!(
            "{scheme}:// URLs need ledgerlake's cargo feature {:?}",
            service.feature
        ))
    })?;
    // Azure's URLs may have the container where others would have a user.
    let has_user = !url.username().is_empty() && service.feature != "azure";
    let is_bucket = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let prefix = prefix_of(url, has_user)?;
    if !url.host_str().is_some_and(is_bucket) || url.port().is_some() {
        return Err(bad_url(
            "it must have // and then a bucket's name; give the server as the storage option endpoint",
        ));
    }
    if let Some((name, _)) = given.iter().find(|(name, _)| !(client.knows)(name)) {
        // What stands before a `=` may be the start of a secret that was given without a name.
        let is_name = name.len() <= 40 && name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        let name = if is_name { format!("{name:?}") } else { "one of those given".to_owned() };
        return Err(Error::bad_input(format!("{name} is no storage option for {scheme}://")));
    }
    let all = [from_environment(service, client), given.to_vec()].concat();
    all.iter().try_for_each(|(name, value)| check_option(name, value))?;
    // To name an http:// endpoint is to ask for it, as in the services' own tools.
    let is_plain =
        all.iter().any(|(name, value)| is_endpoint(name) && value.starts_with("http://"))
            && !all.iter().any(|(name, _)| name.ends_with("allow_http"));
    let mut options = given.to_vec();
    options.extend(is_plain.then(|| ("allow_http".to_owned(), "true".to_owned())));
    // The environment's endpoint for S3 alone would otherwise win over one that is given.
    if service.feature == "s3"
        && let Some((_, endpoint)) = given.iter().rfind(|(name, _)| {
            name.ends_with("endpoint") && is_endpoint(name) || name.ends_with("endpoint_url")
        })
    {
        options.insert(0, ("aws_endpoint_url_s3".to_owned(), endpoint.clone()));
    }
    let secrets = Secrets::among(&all);
    let objects = (client.build)(url, &options).map_err(|error| {
        Error::bad_input(format!("bad storage options: {}", secrets.hide(&error)))
    })?;
    Ok(Store::new(Cloud::new(objects, prefix, url.as_str(), secrets)))
}

/// For a store that the embedder has registered under this URL.
pub fn in_registered(objects: Arc<dyn ObjectStore>, url: &Url) -> Result<Store> {
    Ok(Store::new(Cloud::new(objects, prefix_of(url, false)?, url.as_str(), Secrets::default())))
}

fn prefix_of(url: &Url, has_user: bool) -> Result<Path> {
    Err(bad_url(if has_user || url.password().is_some() || url.query().is_some() {
        "it holds a user, a password or a query; give credentials as storage options instead"
    } else if url.fragment().is_some() {
        "it holds a #; write that as %23"
    } else if let Ok(prefix) = Path::from_url_path(url.path()) {
        return Ok(prefix);
    } else {
        "its path has an empty part or a control character"
    }))
}

/// It leaves the URL out, since that may hold a password.
pub fn bad_url(problem: impl fmt::Display) -> Error {
    Error::bad_input(format!("bad table URL: {problem}"))
}

/// What the client's builder will read from the environment.
fn from_environment(service: &Service, client: &Client) -> Vec<(String, String)> {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        Some((name.to_str()?.to_ascii_lowercase(), value.into_string().ok()?))
    });
    let is_ours = |name: &str| service.variables.iter().any(|start| name.starts_with(start));
    variables.filter(|(name, _)| is_ours(name) && (client.knows)(name)).collect()
}

/// Whether the option names the server that holds the objects.
fn is_endpoint(name: &str) -> bool {
    let name = ["aws_", "azure_storage_", "azure_", "google_"]
        .iter()
        .find_map(|start| name.strip_prefix(start))
        .unwrap_or(name);
    ["endpoint", "endpoint_url", "endpoint_url_s3", "base_url"].contains(&name)
}

/// The clients panic on a value that can't go into a URL or a header.
fn check_option(name: &str, value: &str) -> Result<()> {
    let is_document = name.ends_with("service_account_key") || name.ends_with("certificate");
    let is_server = |url: Url| {
        ["http", "https"].contains(&url.scheme())
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && value.chars().all(|c| c.is_ascii_graphic() && !"\"<>\\^`{|}#".contains(c))
    };
    let is_in_header = ["token", "key_id", "key_base64"].iter().any(|end| name.ends_with(end));
    let is_in_host = name.ends_with("region") || name.ends_with("account_name");
    let problem = if value.contains(char::is_control) && !is_document {
        "holds a line break or another control character"
    } else if is_in_header && !value.is_ascii() {
        "may hold only ASCII"
    } else if is_endpoint(name) && !Url::parse(value).is_ok_and(is_server) {
        "must be a URL such as https://host:9000, without credentials"
    } else if is_in_host && !value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        "may hold only letters, digits and hyphens"
    } else {
        return Ok(());
    };
    Err(Error::bad_input(format!("the storage option {name} {problem}")))
}
