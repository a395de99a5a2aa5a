//! An HTTP server on loopback that answers as a test says.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::spy::Spy;

pub struct Answer {
    pub status: u16,
    /// Each with its line's end.
    pub headers: String,
    pub body: Vec<u8>,
    /// The wait before each eighth of the body.
    pub pause: Duration,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into(), pause: Duration::ZERO }
    }
}

/// Returns the server's URL. It lasts as long as the tests do. `answer` takes a request's line
/// and headers, and its body.
pub fn listen(answer: impl Fn(&str, Vec<u8>) -> Answer + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let answer = answer.clone();
            // A client may hang up at any time.
            std::thread::spawn(move || converse(&connection, &*answer));
        }
    });
    url
}

/// Like [`listen`], with one request at a time, and only a status and a body for each.
pub fn serve<B: Into<Vec<u8>>>(answer: impl FnMut(&str) -> (u16, B) + Send + 'static) -> String {
    let answer = Mutex::new(answer);
    listen(move |head, _| {
        let (status, body) = answer.lock().unwrap()(head);
        Answer::new(status, body)
    })
}

/// An S3 whose bucket `lake` has what `store` has now, for reading with this key alone.
pub async fn serve_bucket(store: &Spy, key: String) -> String {
    let mut objects = BTreeMap::new();
    for path in store.paths("").await {
        objects.insert(path.clone(), store.read(&path).await);
    }
    serve(move |request| {
        let target = request.split(' ').nth(1).unwrap().replace("%2F", "/");
        if !request.contains(&format!("Credential={key}/")) {
            return (403, Vec::new());
        }
        let Some((_, query)) = target.split_once("prefix=") else {
            let object = objects.get(target.trim_start_matches("/lake/"));
            return object.map_or((404, Vec::new()), |bytes| (200, bytes.clone()));
        };
        let prefix = query.split('&').next().unwrap();
        let listed =
            objects.iter().filter(|(path, _)| path.starts_with(prefix)).map(|(path, bytes)| {
                let (size, time) =
                    (bytes.len(), "<LastModified>2026-03-01T00:00:00Z</LastModified>");
                format!("<Contents><Key>{path}</Key><Size>{size}</Size>{time}</Contents>")
            });
        (200, format!("<ListBucketResult>{}</ListBucketResult>", listed.collect::<String>()).into())
    })
}

fn converse(
    mut connection: &TcpStream,
    answer: &impl Fn(&str, Vec<u8>) -> Answer,
) -> std::io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(connection), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    if head.is_empty() {
        return Ok(());
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut sent = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut sent)?;
    let Answer { status, headers, body, pause } = answer(&head, sent);
    let now =
        ledgerlake::chrono::DateTime::<ledgerlake::chrono::Utc>::from(std::time::SystemTime::now());
    write!(
        connection,
        "HTTP/1.1 {status} X\r\nconnection: close\r\netag: \"1\"\r\nlast-modified: {}\r\n\
         {headers}content-length: {}\r\n\r\n",
        now.to_rfc2822(),
        body.len()
    )?;
    body.chunks(body.len().div_ceil(8).max(1)).try_for_each(|piece| {
        std::thread::sleep(pause);
        connection.write_all(piece)
    })
}
