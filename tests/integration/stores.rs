//! Stores, proxies and links that differ from the usual, through the real clients.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use ledgerlake::arrow::array::{BinaryArray, RecordBatch};
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::object_store::aws::AmazonS3Builder;
use ledgerlake::object_store::{ObjectStoreExt, RetryConfig};
use ledgerlake::{
    AppendableTable, CompactOptions, ErrorKind, ExpireOptions, Location, Point, SqlSession,
    TableDirectory, Verify,
};
use md5::{Digest, Md5};
use rand::rngs::StdRng;
use rand::{RngCore, SeedableRng};

use crate::support::bucket::{Bucket, Request, refusal};
use crate::support::ledger::event_path;
use crate::support::place::Place;
use crate::support::server::{Answer, serve};
use crate::support::spy::Spy;
use crate::support::{
    LEVELS, batch, ids, new_table, open, query, refused, scan, table_of, trades, up_to,
};

/// Through a client of the embedder's, which doesn't retry.
fn own_client(place: &Place) -> Location {
    let builder = AmazonS3Builder::new().with_bucket_name("lake").with_allow_http(true);
    let builder = place
        .options
        .iter()
        .fold(builder, |builder, (name, value)| builder.with_config(name.parse().unwrap(), value));
    let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    Location::in_store(Arc::new(builder.with_retry(once).build().unwrap()), "t")
}

/// One value that doesn't compress.
fn noise(bytes: usize) -> RecordBatch {
    let mut value = vec![0; bytes];
    let (seed, rest) = value.split_at_mut(bytes.min(1 << 20));
    StdRng::seed_from_u64(0).fill_bytes(seed);
    // With this, no stretch repeats an earlier one.
    rest.iter_mut().enumerate().for_each(|(at, byte)| {
        *byte = seed[at % seed.len()] ^ seed[(at + 1 + at / seed.len()) % seed.len()]
    });
    batch([("noise", Arc::new(BinaryArray::from_iter_values([value])))])
}

#[tokio::test]
async fn a_commit_that_lands_after_any_unclear_answer_still_has_its_segment() {
    let unclear = [302, 408, 418, 444, 499, 500, 501, 507, 520, 522, 524, 530, 599];
    let case = async |status| {
        let (bucket, late) = (Bucket::default(), Arc::new(Mutex::new(None)));
        let held = late.clone();
        let proxy = bucket.serve(move |request, _| {
            (request.method == "PUT" && request.key.ends_with("1.json")).then(|| {
                *held.lock().unwrap() = Some(request.clone());
                Answer::new(status, "")
            })
        });
        let table = table_of(own_client(&proxy), 1).await;
        let error = table.append(trades(3..6)).await.unwrap_err();
        if !unclear.contains(&status) {
            assert_eq!((error.kind(), bucket.count("t/data")), (ErrorKind::Other, 1), "{status}");
            return;
        }
        assert_eq!(error.kind(), ErrorKind::OutcomeUnknown, "{status}");
        bucket.answer(&late.lock().unwrap().take().unwrap());
        table.reload().await.unwrap();
        assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(6), "{status}");
    };
    join_all(unclear.into_iter().chain([400, 401, 403, 404, 405, 413]).map(case)).await;
}

#[tokio::test]
async fn a_proxys_timeout_is_worth_retrying() {
    for status in [520, 524] {
        let proxy = Bucket::default().serve(move |_, _| Some(Answer::new(status, "")));
        refused(AppendableTable::open(own_client(&proxy)).await, ErrorKind::Unavailable, "");
    }
}

#[tokio::test]
async fn a_store_that_mishandles_an_offset_hides_no_event() {
    let manners: [fn(&Request, &Bucket) -> Answer; 3] = [
        |_, _| Answer::new(200, "<ListBucketResult></ListBucketResult>"),
        |_, _| refusal(400, "InvalidArgument", "No start-after."),
        |request, bucket| {
            let mut request = request.clone();
            request.query.remove("start-after");
            bucket.answer(&request)
        },
    ];
    let bucket = Bucket::default();
    let at = |manner: fn(&Request, &Bucket) -> Answer| {
        bucket.serve(move |request, bucket| {
            request.has("start-after").then(|| manner(request, bucket))
        })
    };
    let (places, writer) = (manners.map(at), table_of(bucket.location(), 3).await);
    let readers = join_all(places.iter().map(|place| new_table(place.location()))).await;
    for _ in 3..26 {
        writer.append(trades(0..0)).await.unwrap();
    }
    for (reader, place) in readers.iter().zip(&places) {
        reader.reload().await.unwrap();
        assert_eq!(reader.head(), writer.head());
        // It is behind, and must learn of the event that took its number.
        let taken = writer.append(trades(0..0)).await.unwrap().event;
        assert_eq!(reader.append(trades(0..0)).await.unwrap().event, taken + 1);
        writer.reload().await.unwrap();
        assert_eq!(open(place.location(), Verify::OnRead).await.unwrap().head(), writer.head());
    }
}

#[tokio::test]
async fn a_reload_lists_once_where_offsets_work() {
    let (bucket, listings) = (Bucket::default(), Arc::new(AtomicUsize::new(0)));
    let counted = listings.clone();
    let place = bucket.serve(move |request, _| {
        counted.fetch_add(request.has("list-type").into(), Relaxed);
        None
    });
    let table = table_of(place.location(), 7).await;
    listings.store(0, Relaxed);
    table.reload().await.unwrap();
    assert_eq!(listings.load(Relaxed), 1);
}

#[tokio::test]
async fn odd_keys_and_folder_markers_are_passed_over() {
    let bucket = Bucket::default();
    let place = bucket.serve(|_, _| None);
    let earlier = table_of(place.location(), 2).await;
    let marker = format!("t/{}/", event_path(7));
    let mut odd =
        ["/x", "t/", "t/_ledger/", "t/_ledger/000000000//x", &marker].map(String::from).to_vec();
    for folder in ["t/_ledger", "t/_packs", "t/data", "u"] {
        odd.extend(
            ["/x", "./x", "../x", "a&#x1;", "a&#0;", "z\t"].map(|name| format!("{folder}/{name}")),
        );
    }
    bucket.objects().extend(odd.iter().map(|key| (key.clone(), b"odd".to_vec())));
    new_table(place.location()).await.append(trades(6..9)).await.unwrap();
    earlier.reload().await.unwrap();
    assert_eq!(earlier.head(), Some(2));
    for level in LEVELS {
        let table = open(place.location(), level).await.unwrap();
        assert_eq!(ids(&table, Point::Latest).await.unwrap(), up_to(9));
    }
    assert_eq!(earlier.verify().await.unwrap().events, 3);
    earlier.expire(ExpireOptions::older_than(Duration::ZERO)).await.unwrap();
    assert!(odd.iter().all(|key| bucket.objects().contains_key(key)));

    let lake = Place { table: "s3://lake".to_owned(), ..place.clone() }.location();
    let context = SessionContext::new();
    let tables = Arc::new(TableDirectory::open(lake).await.unwrap());
    context.catalog("datafusion").unwrap().register_schema("lake", tables).unwrap();
    assert_eq!(
        query(&SqlSession::new(context), "SELECT count(*) FROM lake.t").await.unwrap(),
        ["9"]
    );

    // An embedder's client can't be helped, but names the key.
    bucket.objects().retain(|key, _| !key.contains('&'));
    refused(AppendableTable::open(own_client(&place)).await, ErrorKind::Other, "t/_packs/../x");
}

fn azure(server: &str, path: &str) -> Location {
    Location::from("az://lake/t")
        .with_storage_option("endpoint", format!("{server}{path}"))
        .with_storage_option("account_name", "a")
        .with_storage_option("account_key", "c2VjcmV0")
}

#[tokio::test]
async fn odd_keys_are_passed_over_on_azure_too() {
    let server = serve(|_| {
        let blob = "<Blob><Name>t/_ledger//x</Name><Properties><Content-Length>1</Content-Length>\
            <Last-Modified>Sun, 01 Mar 2026 00:00:00 GMT</Last-Modified>\
            <Content-Type>text/plain</Content-Type></Properties></Blob>";
        (200, format!("<EnumerationResults><Blobs>{blob}</Blobs></EnumerationResults>"))
    });
    refused(AppendableTable::open(azure(&server, "")).await, ErrorKind::NoSuchTable, "");
}

#[tokio::test]
async fn a_slow_request_may_outlast_the_timeout_and_a_silent_one_is_sent_again() {
    const TIMEOUT: Duration = Duration::from_secs(1);
    // The first such request for a segment is held up. Gives how many there were.
    let sends = async |method: &'static str, delay: Duration, pause: Duration| {
        let (sends, rows) = (Arc::new(AtomicUsize::new(0)), noise(2 << 20));
        let counted = sends.clone();
        let place = Bucket::default().serve(move |request, bucket| {
            let is_meant = request.method == method && request.key.ends_with(".parquet");
            (is_meant && counted.fetch_add(1, Relaxed) == 0).then(|| {
                std::thread::sleep(delay);
                Answer { pause, ..bucket.answer(request) }
            })
        });
        let table = new_table(place.location().with_storage_option("timeout", "1s")).await;
        table.append(rows.clone()).await.unwrap();
        table.verify().await.unwrap();
        sends.load(Relaxed)
    };
    let (none, never) = (Duration::ZERO, 600 * TIMEOUT);
    let (usual, upload, download, unanswered, stalled) = tokio::join!(
        sends("GET", none, none),
        sends("PUT", TIMEOUT * 3 / 2, none),
        sends("GET", none, TIMEOUT / 6),
        sends("GET", never, none),
        sends("GET", none, never),
    );
    assert_eq!([upload, download, unanswered, stalled], [1, usual, usual + 1, usual + 1]);
}

fn is_signed(request: &Request, header: &str) -> bool {
    request.header("authorization").is_some_and(|signature| signature.contains(header))
}

#[tokio::test]
async fn a_store_without_batch_delete_gets_plain_deletes() {
    for status in [400, 403, 404, 405, 501] {
        let (bucket, batches) = (Bucket::default(), Arc::new(AtomicUsize::new(0)));
        let counted = batches.clone();
        let place = bucket.serve(move |request, _| {
            counted.fetch_add(request.has("delete").into(), Relaxed);
            (request.has("delete") || !is_signed(request, "/us-east-1/s3/"))
                .then(|| refusal(status, "NotImplemented", "No."))
        });
        let table = table_of(place.location(), 2).await;
        batches.store(0, Relaxed);
        table.compact(CompactOptions::new().reclaim(true)).await.unwrap();
        assert_eq!((bucket.count("t/data"), batches.load(Relaxed)), (1, 0), "{status}");
    }
}

#[tokio::test]
async fn azure_without_batch_delete_gets_plain_deletes_too() {
    for path in ["", "/a", "/a/", "/proxy/a"] {
        let (bucket, base) = (Bucket::default(), format!("{path}/lake/"));
        let place = bucket.serve(move |request, bucket| {
            let mut request = request.clone();
            request.key = request.key.replacen(&base[1..], "", 1);
            Some(match request.query.get("comp").map(String::as_str) {
                Some("list") => Answer::new(200, "<R><Blobs></Blobs></R>"),
                _ if request.has("comp") || !is_signed(&request, "SharedKey a:") => {
                    refusal(400, "FeatureNotSupported", "No.")
                }
                _ => bucket.answer(&request),
            })
        });
        table_of(azure(&place.options[0].1, path), 1).await;
        // Neither the probe nor the segment's mark is left.
        assert_eq!(bucket.count("t/data"), 1, "{path}");
    }
}

#[tokio::test]
async fn a_bucket_with_object_lock_gets_checksums_once_it_asks() {
    let (bucket, parts) = (Bucket::default(), Arc::new(AtomicUsize::new(0)));
    let is_locked = Arc::new(AtomicBool::new(false));
    let (counted, locks) = (parts.clone(), is_locked.clone());
    let place = bucket.serve(move |request, _| match request.header("content-md5") {
        _ if request.method != "PUT" => None,
        None => locks.load(Relaxed).then(|| {
            let words = "Content-MD5 OR x-amz-checksum- HTTP header is required with Object Lock";
            refusal(400, "InvalidRequest", words)
        }),
        Some(checksum) => {
            counted.fetch_add(request.has("partNumber").into(), Relaxed);
            let is_right = checksum == BASE64_STANDARD.encode(Md5::digest(&request.body));
            (!is_right || !is_signed(request, "content-md5") || !locks.load(Relaxed))
                .then(|| refusal(400, "BadDigest", "No."))
        }
    });
    let table = new_table(place.location()).await;
    table.append(noise(1)).await.unwrap();
    is_locked.store(true, Relaxed);
    table.append(noise((8 << 20) + 1)).await.unwrap();
    assert_eq!(parts.load(Relaxed), 2);
    assert_eq!(scan(&table, Point::Latest).await.unwrap().last(), Some(&noise((8 << 20) + 1)));
}

/// It answers the delete of each segment with this code, inside a batch that succeeds.
fn failing_deletes(bucket: &Bucket, code: &'static str) -> Place {
    bucket.serve(move |request, _| {
        let key = request.deleted_key().filter(|key| key.ends_with(".parquet"))?;
        let error = format!("<Key>{key}</Key><Code>{code}</Code><Message>No.</Message>");
        Some(Answer::new(200, format!("<DeleteResult><Error>{error}</Error></DeleteResult>")))
    })
}

#[tokio::test]
async fn a_denied_delete_is_not_worth_retrying() {
    let bucket = Bucket::default();
    table_of(bucket.location(), 2).await.compact(CompactOptions::new()).await.unwrap();
    let forbidding = bucket.serve(|request, _| {
        (request.has("delete") || request.method == "DELETE").then(|| refusal(403, "Denied", "No."))
    });
    for (place, outcome) in [
        (failing_deletes(&bucket, "AccessDenied"), Err(ErrorKind::Other)),
        (failing_deletes(&bucket, "InvalidRequest"), Err(ErrorKind::Other)),
        (failing_deletes(&bucket, "InternalError"), Err(ErrorKind::Unavailable)),
        (failing_deletes(&bucket, "NoSuchKey"), Ok(())),
        (forbidding, Err(ErrorKind::Other)),
    ] {
        let table = new_table(place.location()).await;
        let expired = table.expire(ExpireOptions::older_than(Duration::ZERO)).await;
        assert_eq!(expired.map(drop).map_err(|error| error.kind()), outcome);
    }
    #[cfg(feature = "cli")]
    {
        let flags = failing_deletes(&bucket, "AccessDenied").flags().join(" ");
        let command = format!("expire s3://lake/t --older-than 0s {flags}");
        crate::support::shell::Shell::empty().refuses(&command, 1, "AccessDenied");
    }
}

#[tokio::test]
async fn salvage_takes_a_prefix_that_holds_only_folder_markers() {
    let from = Spy::new();
    table_of(from.location(), 2).await;
    let salvage = async |to| AppendableTable::builder(from.location()).salvage(to).await;
    for is_own_client in [false, true] {
        let bucket = Bucket::default();
        let markers = [("t/", "placeholder"), ("t/data/", ""), ("t/_ledger_$folder$", "")];
        bucket.objects().extend(markers.map(|(key, body)| (key.to_owned(), body.into())));
        let place = bucket.serve(|_, _| None);
        let to = if is_own_client { own_client(&place) } else { place.location() };
        assert_eq!(salvage(to.clone()).await.unwrap().segments_copied, 2);
        assert_eq!(ids(&new_table(to).await, Point::Latest).await.unwrap(), up_to(6));
    }
    let taken = Spy::new();
    taken.put(&"notes".into(), "mine".into()).await.unwrap();
    refused(salvage(taken.location()).await, ErrorKind::BadInput, "isn't empty");
}
