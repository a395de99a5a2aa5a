//! What a cluster refuses, and that each refusal keeps its kind.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ballista_core::extension::{SessionConfigExt, SessionStateExt};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ledgerlake::datafusion::prelude::{SessionConfig, SessionContext};
use ledgerlake::object_store::ObjectStoreExt;
use ledgerlake::{
    AppendableTable, Cluster, ClusterLogicalCodec, CompactOptions, Error, ErrorKind, Location,
    Subject, Verify,
};

use super::servers::Servers;
use crate::support::place::{Place, s3_options};
use crate::support::server::{serve, serve_bucket};
use crate::support::spy::Spy;
use crate::support::{LEVELS, lines, noisy_trades, open, query, refused, session, table_of};

/// The path inside the table of its segment at `position`.
async fn path_of(table: &AppendableTable, position: usize) -> String {
    let path = table.segments_as_of(table.head().unwrap()).await.unwrap().remove(position).path;
    path[path.rfind("data/").unwrap()..].to_owned()
}

/// From a file's length.
type Offset = fn(usize) -> usize;

async fn flip(place: &Place, path: &str, at: Offset) {
    let (objects, path) = (place.objects(), path.into());
    let mut bytes = objects.get(&path).await.unwrap().bytes().await.unwrap().to_vec();
    let at = at(bytes.len());
    bytes[at] ^= 1;
    objects.put(&path, bytes.into()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_segment_that_changes_after_planning_fails_the_query_as_it_would_here() {
    let (servers, place) = (Servers::start(), Place::new());
    let writer = table_of(place.location(), 5).await;
    writer.append(noisy_trades()).await.unwrap();
    let sql = "SELECT max(id + 1), max(sym || ''), max(qty / 2) FROM t";
    // A small segment, and a large one's block and footer.
    let places: [(usize, Offset); 3] =
        [(2, |size| size / 2), (5, |size| size / 2), (5, |size| size - 20)];
    for (level, (position, at)) in LEVELS.iter().flat_map(|&level| places.map(|at| (level, at))) {
        let path = path_of(&writer, position).await;
        let table = open(place.location(), level).await.unwrap();
        let planned = servers.session(&table).sql(sql).await.unwrap();
        // No executor may answer later from what it reads now.
        planned.collect().await.unwrap();
        flip(&place, &path, at).await;
        let error = refused(planned.collect().await, ErrorKind::Integrity, "has changed");
        assert_eq!(error.damage()[0].subject, Subject::Segment(path.clone().into()));
        let here = session(&open(place.location(), Verify::OnRead).await.unwrap());
        assert_eq!(error.damage(), query(&here, sql).await.unwrap_err().damage());
        flip(&place, &path, at).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn executors_need_no_ledger_and_the_client_tells_missing_from_reclaimed() {
    let (servers, place) = (Servers::start(), Place::new());
    let writer = table_of(place.location(), 4).await;
    let plan = async || {
        let table = open(place.location(), Verify::OnRead).await.unwrap();
        servers.session(&table).sql("SELECT sum(qty) FROM t").await.unwrap()
    };
    let early = plan().await;
    writer.compact(CompactOptions::new().reclaim(true)).await.unwrap();
    let error = refused(early.collect().await, ErrorKind::Reclaimed, "event 5 reclaimed");
    assert_eq!(error.reclaim().unwrap().nearest_readable_event, 4);

    let (late, objects, path) = (plan().await, place.objects(), path_of(&writer, 0).await);
    let events: Vec<_> =
        futures::TryStreamExt::try_collect(objects.list(Some(&"_ledger".into()))).await.unwrap();
    assert_eq!(events.len(), 6);
    for event in events {
        objects.delete(&event.location).await.unwrap();
    }
    assert_eq!(lines(&late.collect().await.unwrap()), ["660"]);
    objects.delete(&path.into()).await.unwrap();
    refused(late.collect().await, ErrorKind::Integrity, "is missing");
}

#[tokio::test(flavor = "multi_thread")]
async fn at_full_the_executors_hash_every_segment_before_any_row() {
    let (mut servers, place) = (Servers::start(), Place::new());
    let writer = table_of(place.location(), 12).await;
    let sizes: Vec<_> =
        writer.segments_as_of(11).await.unwrap().iter().map(|one| one.size).collect();
    let cluster = servers.session(&open(place.location(), Verify::Full).await.unwrap());
    let hashed = async || cluster.sql("SELECT * FROM t").await.unwrap().stats()[0].bytes_verified;
    assert_eq!([hashed().await, hashed().await], [sizes.iter().sum(), 0]);

    let path = path_of(&writer, 9).await;
    flip(&place, &path, |size| size / 2).await;
    for sql in ["SELECT * FROM t WHERE id = 0", "SELECT count(*) FROM t", "SELECT * FROM t LIMIT 0"]
    {
        refused(cluster.sql(sql).await, ErrorKind::Integrity, &path);
    }
    // On S3 the mended file gets its old e-tag back, and times are in whole seconds.
    tokio::time::sleep(Duration::from_secs(1)).await;
    flip(&place, &path, |size| size / 2).await;
    assert_eq!(hashed().await, sizes[9]);

    // So it wasn't the client that hashed.
    servers.scheduler.0.kill().and_then(|()| servers.scheduler.0.wait()).unwrap();
    assert_eq!(hashed().await, 0);
    flip(&place, &path, |size| size / 2).await;
    refused(cluster.sql("SELECT * FROM t").await, ErrorKind::Unavailable, "is down");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_s_own_error_is_bad_input_whatever_it_quotes() {
    let servers = Servers::start();
    let cluster = servers.session(&table_of(Place::new().location(), 3).await);
    for (sql, words) in [
        ("SELECT 1 / (id - 4) FROM t", ": Divide by zero"),
        ("SELECT ntile(0) OVER (ORDER BY id) FROM t", "NTILE requires"),
        ("SELECT sym, 1 / (sum(id) - 9) FROM t GROUP BY sym", ": Divide by zero"),
        (
            "SELECT CAST(max(sym) || ' Internal ConnectionRefused' AS INT) FROM t GROUP BY id",
            ": Cannot cast",
        ),
    ] {
        refused(query(&cluster, sql).await, ErrorKind::BadInput, words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_without_our_codec_gives_no_rows() {
    let servers = Servers::without_executors("60s");
    let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, grpc_port] = ports.map(|free| free.local_addr().unwrap().port());
    let config = ExecutorProcessConfig {
        external_host: Some("127.0.0.1".into()),
        port,
        grpc_port,
        scheduler_host: "127.0.0.1".into(),
        scheduler_port: servers.url.parse::<Cluster>().unwrap().port(),
        work_dir: Some(servers.work.path().display().to_string()),
        ..ExecutorProcessConfig::default()
    };
    tokio::spawn(start_executor_process(config.into()));
    let folder = tempfile::tempdir().unwrap();
    table_of(folder.path(), 2).await;
    for level in LEVELS {
        let cluster = servers.session(&open(folder.path(), level).await.unwrap());
        refused(
            query(&cluster, "SELECT * FROM t").await,
            ErrorKind::Other,
            "lack ledgerlake's codecs",
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ballista_s_own_client_is_refused_with_or_without_our_codec() {
    let (servers, table) = (Servers::start(), table_of(Place::new().location(), 2).await);
    let codec = Arc::new(ClusterLogicalCodec::default());
    for (config, words) in [
        (SessionConfig::new(), "LogicalExtensionCodec is not provided"),
        (SessionConfig::new().with_ballista_logical_extension_codec(codec), "with_cluster"),
    ] {
        let state = SessionContext::new_with_config(config).state();
        let state = state.upgrade_for_ballista(servers.url.replace("df:", "http:")).unwrap();
        let frame = SessionContext::new_with_state(state).read_table(table.provider().unwrap());
        let error = Error::from(frame.unwrap().collect().await.unwrap_err());
        assert!(error.to_string().contains(words), "{error}");
    }
}

/// Passes connections on to `port`, and keeps all that the clients send.
fn tap(port: u16) -> (Cluster, Arc<Mutex<Vec<u8>>>) {
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::default()));
    let tapped = (listener.local_addr().unwrap().to_string().parse().unwrap(), heard.clone());
    let pass = |mut from: TcpStream, mut to: TcpStream, heard: Arc<Mutex<Vec<u8>>>| {
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = from.read(&mut bytes) {
                heard.lock().unwrap().extend(&bytes[..count]);
                let _ = to.write_all(&bytes[..count]);
            }
        })
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            pass(server.try_clone().unwrap(), client.try_clone().unwrap(), Arc::default());
            pass(client, server, heard.clone());
        }
    });
    tapped
}

#[tokio::test(flavor = "multi_thread")]
async fn executors_use_their_own_credentials_and_a_plan_has_none() {
    let store = Spy::new();
    table_of(Location::in_store(store.clone(), "t"), 2).await;
    let options = s3_options(&serve_bucket(&store, "ledgerlake".to_owned()).await);
    let place = Place { table: "s3://lake/t".to_owned(), options };
    let table = open(place.location(), Verify::OnRead).await.unwrap();
    for (status, kind, words) in
        [(403, ErrorKind::Other, "on an executor"), (404, ErrorKind::Other, "this client does")]
    {
        let (mut servers, options) =
            (Servers::without_executors("60s"), s3_options(&serve(move |_| (status, ""))));
        servers.add_executor(&Place { options, ..place.clone() }.flags());
        let (cluster, heard) = tap(servers.url.parse::<Cluster>().unwrap().port());
        let cluster = session(&table).with_cluster(cluster);
        query(&cluster, "SET ledgerlake.message = 'loopback-only'").await.unwrap();
        refused(query(&cluster, "SELECT sum(qty) FROM t").await, kind, words);
        let heard = String::from_utf8_lossy(&heard.lock().unwrap()).into_owned();
        assert!(heard.contains("s3://lake/t") && !heard.contains("loopback-only"));
    }
}
