//! An HTTP server on loopback that answers as a test says.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::spy::Spy;

/// Takes a request's line and headers, and gives the status and the body.
type Answer = dyn FnMut(&str) -> (u16, Vec<u8>) + Send;

/// Returns the server's URL. It lasts as long as the tests do.
pub fn serve<B: Into<Vec<u8>>>(
    mut answer: impl FnMut(&str) -> (u16, B) + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut answer = move |request: &str| {
        let (status, body) = answer(request);
        (status, body.into())
    };
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            // A client may hang up at any time.
            let _ = converse(&connection, &mut answer);
        }
    });
    url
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

fn converse(mut connection: &TcpStream, answer: &mut Answer) -> std::io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(connection), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    std::io::copy(&mut reader.take(length.unwrap_or(0)), &mut std::io::sink())?;
    let (status, body) = answer(&head);
    let now =
        ledgerlake::chrono::DateTime::<ledgerlake::chrono::Utc>::from(std::time::SystemTime::now());
    write!(
        connection,
        "HTTP/1.1 {status} X\r\nconnection: close\r\netag: \"1\"\r\nlast-modified: {}\r\n\
         content-length: {}\r\n\r\n",
        now.to_rfc2822(),
        body.len()
    )?;
    connection.write_all(&body)
}
