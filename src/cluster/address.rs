//! Where a cluster's scheduler listens.

use std::fmt;
use std::str::FromStr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use url::Url;

use crate::error::Error;

/// A Ballista cluster, named by its scheduler: `df://host:port`, where the scheme
/// and the port, 50050, may be left out. See [`SqlSession::with_cluster`](crate::SqlSession::with_cluster).
///
/// ```
/// let cluster: ledgerlake::Cluster = "localhost".parse()?;
/// assert_eq!(cluster.to_string(), "df://localhost:50050");
/// assert_eq!((cluster.host(), cluster.port()), ("localhost", 50050));
/// # Ok::<_, ledgerlake::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    host: String,
    port: u16,
}

impl Cluster {
    /// The largest plan that a client sends. To take it, a scheduler and its executors
    /// need this for the size of their gRPC messages, where Ballista's default is 16 MiB.
    pub const MAX_MESSAGE_BYTES: u32 = 1 << 30;

    /// The scheduler's name or address.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The scheduler's port.
    pub fn port(&self) -> u16 {
        self.port
    }

    pub(super) fn endpoint(&self, uses_tls: bool) -> String {
        format!("{}://{}:{}", if uses_tls { "https" } else { "http" }, self.host, self.port)
    }

    /// Whether the scheduler says so. It keeps jobs waiting until it has some.
    pub(super) async fn lacks_executors(&self) -> bool {
        let status = async {
            let mut scheduler = TcpStream::connect(format!("{}:{}", self.host, self.port)).await?;
            scheduler.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
            let mut line = [0; "HTTP/1.0 200".len()];
            scheduler.read_exact(&mut line).await.map(|_| line)
        };
        status.await.is_ok_and(|line| line.ends_with(b"503"))
    }
}

impl FromStr for Cluster {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let rest = ["df://", "http://"].iter().find_map(|scheme| text.strip_prefix(scheme));
        let url = Url::parse(&format!("df://{}", rest.unwrap_or(text))).ok();
        let is_bare = |url: &Url| {
            url.username().is_empty()
                && url.password().is_none()
                && url.query().is_none()
                && url.fragment().is_none()
                && ["", "/"].contains(&url.path())
        };
        let named = url.filter(is_bare).and_then(|url| {
            let host = url.host_str().filter(|host| !host.is_empty())?;
            Some(Self { host: host.to_owned(), port: url.port().unwrap_or(50050) })
        });
        named.ok_or_else(|| Error::bad_input("write a scheduler's address as df://HOST:PORT"))
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "df://{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::Cluster;

    #[test]
    fn an_address_may_lack_its_scheme_and_port_but_holds_nothing_else() {
        let read = |text: &str| text.parse::<Cluster>().ok().map(|cluster| cluster.to_string());
        for text in ["df://a:80", "http://a:80/", "a:80"] {
            assert_eq!(read(text).as_deref(), Some("df://a:80"));
        }
        assert_eq!(read("[::1]").as_deref(), Some("df://[::1]:50050"));
        for text in ["", "df://", "s3://a", "a:port", "a:70000", "me:secret@a", "a/b", "a?b"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
