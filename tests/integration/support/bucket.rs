//! An S3 on loopback with the bucket `lake`, in memory, whose manners a test can change.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use ledgerlake::Location;
use url::Url;

use super::place::{Place, s3_options};
use super::server::{Answer, listen};

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// Without the bucket, and still encoded.
    pub key: String,
    pub query: HashMap<String, String>,
    pub body: Vec<u8>,
    head: String,
}

impl Request {
    fn parse(head: &str, body: Vec<u8>) -> Self {
        let (method, rest) = head.split_once(' ').unwrap();
        let url = Url::parse(&format!("http://host{}", rest.split(' ').next().unwrap())).unwrap();
        let key = url.path().trim_start_matches("/lake").trim_start_matches('/').to_owned();
        let query = url.query_pairs().into_owned().collect();
        Self { method: method.to_owned(), key, query, body, head: head.to_owned() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn has(&self, parameter: &str) -> bool {
        self.query.contains_key(parameter)
    }

    /// The key of a batch delete.
    pub fn deleted_key(&self) -> Option<&str> {
        let body = str::from_utf8(&self.body).ok().filter(|_| self.has("delete"))?;
        body.split_once("<Key>")?.1.split('<').next()
    }
}

pub fn refusal(status: u16, code: &str, message: &str) -> Answer {
    Answer::new(status, format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>"))
}

type Stored<Key> = Arc<Mutex<BTreeMap<Key, Vec<u8>>>>;

#[derive(Clone, Default)]
pub struct Bucket {
    objects: Stored<String>,
    parts: Stored<(String, u32)>,
}

impl Bucket {
    /// The table `t`, on a new server. Where `manner` gives no answer, the bucket does.
    pub fn serve(
        &self,
        manner: impl Fn(&Request, &Self) -> Option<Answer> + Send + Sync + 'static,
    ) -> Place {
        let bucket = self.clone();
        let server = listen(move |head, body| {
            let request = Request::parse(head, body);
            manner(&request, &bucket).unwrap_or_else(|| bucket.answer(&request))
        });
        Place { table: "s3://lake/t".to_owned(), options: s3_options(&server) }
    }

    /// The same table, on a server with good manners.
    pub fn location(&self) -> Location {
        self.serve(|_, _| None).location()
    }

    /// Keys are listed as they stand here, so they must be escaped as in XML.
    pub fn objects(&self) -> MutexGuard<'_, BTreeMap<String, Vec<u8>>> {
        self.objects.lock().unwrap()
    }

    pub fn count(&self, prefix: &str) -> usize {
        self.objects().keys().filter(|key| key.starts_with(prefix)).count()
    }

    pub fn answer(&self, request: &Request) -> Answer {
        let (key, mut objects) = (request.key.clone(), self.objects());
        let mut parts = self.parts.lock().unwrap();
        let done = |body: &str| Answer::new(200, body);
        match &*request.method {
            "GET" if request.has("list-type") => done(&listing(&objects, request)),
            "GET" | "HEAD" => match objects.get(&key) {
                Some(bytes) => contents(bytes, request),
                None => Answer::new(404, ""),
            },
            "PUT" if request.has("partNumber") => {
                parts.insert(
                    (key, request.query["partNumber"].parse().unwrap()),
                    request.body.clone(),
                );
                done("")
            }
            "PUT" if request.header("if-none-match").is_some() && objects.contains_key(&key) => {
                Answer::new(412, "")
            }
            "PUT" => {
                objects.insert(key, request.body.clone());
                done("")
            }
            "POST" if request.has("uploads") => done("<R><UploadId>1</UploadId></R>"),
            "POST" if request.has("uploadId") => {
                let own = parts.iter().filter(|((of, _), _)| *of == key);
                let whole = own.map(|(_, part)| &part[..]).collect::<Vec<_>>().concat();
                objects.insert(key, whole);
                done("<R><ETag>1</ETag></R>")
            }
            _ => {
                objects.remove(request.deleted_key().unwrap_or(&key));
                done("<DeleteResult><Deleted><Key>k</Key></Deleted></DeleteResult>")
            }
        }
    }
}

fn contents(bytes: &[u8], request: &Request) -> Answer {
    let Some((first, last)) = request.header("range").and_then(|range| range[6..].split_once('-'))
    else {
        return Answer::new(200, bytes);
    };
    let (first, last) = (first.parse().unwrap(), (bytes.len() - 1).min(last.parse().unwrap()));
    let headers = format!("content-range: bytes {first}-{last}/{}\r\n", bytes.len());
    Answer { headers, ..Answer::new(206, &bytes[first..=last]) }
}

/// In pages of five.
fn listing(objects: &BTreeMap<String, Vec<u8>>, request: &Request) -> String {
    let given = |name: &str| request.query.get(name).map_or("", String::as_str);
    let (prefix, start) = (given("prefix"), given("continuation-token").parse().unwrap_or(0));
    let entry = |(key, bytes): (&String, &Vec<u8>)| {
        Some(match key.strip_prefix(prefix)?.split_once('/').filter(|_| request.has("delimiter")) {
            Some((name, _)) => {
                format!("<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>")
            }
            None => format!(
                "<Contents><Key>{key}</Key><Size>{}</Size>\
                 <LastModified>2026-03-01T00:00:00Z</LastModified></Contents>",
                bytes.len()
            ),
        })
    };
    let later = objects.iter().filter(|(key, _)| key.as_str() > given("start-after"));
    let mut entries: Vec<_> = later.filter_map(entry).skip(start).take(6).collect();
    if let Some(more) = entries.get_mut(5) {
        *more = format!("<NextContinuationToken>{}</NextContinuationToken>", start + 5);
    }
    format!("<ListBucketResult>{}</ListBucketResult>", entries.concat())
}
