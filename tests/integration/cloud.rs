//! Tables by URL, through the real clients, against servers that misbehave.

use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{AppendableTable, Error, ErrorKind, Location, SqlSession};

use crate::support::place::{Place, s3_options};
use crate::support::server::serve;
use crate::support::{new_table, refused, trades};

const NO_OBJECTS: &str = "<ListBucketResult></ListBucketResult>";

fn s3(server: &str) -> Location {
    Place { table: "s3://lake/t".to_owned(), options: s3_options(server) }.location()
}

fn refusal(code: &str, details: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?><Error><Code>{code}</Code><Message>No.</Message>{details}</Error>"
    )
}

/// An S3 with no table, which passes the probe, and gives these answers to the puts of an event.
fn s3_answering(statuses: &'static [u16]) -> Location {
    let (mut probes, mut puts) = (0, statuses.iter());
    s3(&serve(move |request| {
        let line = request.lines().next().unwrap_or_default();
        match (
            line.split(' ').next().unwrap_or_default(),
            line.contains(".probe"),
            line.contains(".json"),
        ) {
            ("PUT", true, _) => {
                probes += 1;
                (if probes == 1 { 200 } else { 412 }, String::new())
            }
            ("PUT", _, true) => (*puts.next().unwrap(), refusal("Refused", "")),
            ("GET", _, true) => (404, String::new()),
            ("GET", ..) => (200, NO_OBJECTS.to_owned()),
            ("POST", ..) => {
                (200, "<DeleteResult><Deleted><Key>k</Key></Deleted></DeleteResult>".to_owned())
            }
            _ => (200, String::new()),
        }
    }))
}

/// All that a program could print of an error.
fn all_of(error: &Error) -> String {
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.map(|cause| format!("{cause} {cause:?}")).collect()
}

#[tokio::test]
async fn a_service_that_quotes_the_request_reveals_no_secret() {
    let quoting = |wrap: fn(&str) -> String| serve(move |request| (403, wrap(request)));
    for server in [
        quoting(|request| refusal("Denied", request)),
        quoting(|request| format!("Denied {request}")),
    ] {
        let azure = || {
            Location::from("az://lake/t")
                .with_storage_option("endpoint", &server)
                .with_storage_option("account_name", "a")
        };
        let locations = [
            s3(&server).with_storage_option("AWS_SESSION_TOKEN", "hush-hush"),
            azure().with_storage_option("sas_token", "sv=1&sig=hush-hush"),
            azure().with_storage_option("bearer_token", "hush-hush"),
        ];
        for location in locations {
            let builder = AppendableTable::builder(location);
            let shown = format!("{builder:?}");
            let error = refused(builder.open().await, ErrorKind::Other, "Denied");
            assert!(!(all_of(&error) + &shown).contains("hush"), "{error}");
        }
    }
}

#[tokio::test]
async fn each_cloud_is_asked_for_the_bucket_and_prefix_of_its_url() {
    // The newest events' copies are asked for at the same time, and must not be the first to fail.
    let server = serve(|request| {
        let line = request.lines().next().unwrap_or_default();
        (if line.contains("jsonl") { 404 } else { 400 }, line.to_owned())
    });
    let account = format!(
        r#"{{"private_key":"","private_key_id":"","client_email":"","disable_oauth":true,"gcs_base_url":"{server}"}}"#
    );
    let google =
        Location::from("gs://lake/a b/t").with_storage_option("service_account_key", account);
    let azure = |url: &str| {
        let location = Location::from(url).with_storage_option("endpoint", &server);
        location
            .with_storage_option("account_name", "a")
            .with_storage_option("account_key", "c2VjcmV0")
    };
    let s3 =
        Place { table: "S3://lake/a%20b/t/".to_owned(), options: s3_options(&server) }.location();
    for location in
        [s3, google, azure("az://lake/a b/t"), azure("abfss://lake@a.dfs.core.windows.net/a b/t")]
    {
        let error = refused(AppendableTable::open(location).await, ErrorKind::Other, "GET /lake?");
        assert!(error.to_string().contains("prefix=a+b%2Ft%2F_packs%2F"), "{error}");
    }
}

#[tokio::test]
async fn a_bad_url_or_option_is_refused_without_being_quoted() {
    let server = serve(|_| (400, String::new()));
    let at = |url: &str| Place { table: url.to_owned(), options: s3_options(&server) }.location();
    let with = |name, value| s3(&server).with_storage_option(name, value);
    for (location, words) in [
        (at("s3://me:hush@lake/t"), "give credentials as storage options"),
        (at("s3://lake/t?sig=hush"), "give credentials as storage options"),
        (at("s3://lake:9000/hush"), "storage option endpoint"),
        (at("s3:/lake/t"), "a bucket's name"),
        (at("s3://la`ke/t"), "a bucket's name"),
        (with("session_token", "hushé"), "only ASCII"),
        (at("s3://lake/hush//t"), "an empty part"),
        (at("ftp://me:hush@lake/t"), "ftp:// URLs aren't supported"),
        (with("secret", "hush"), "\"secret\" is no storage option for s3://"),
        (with("hush+0Ab", "="), "is no storage option"),
        (with("session_token", "hush\n"), "session_token holds a line break"),
        (with("endpoint", "127.0.0.1:1/hush"), "endpoint must be a URL"),
        (with("endpoint", "http://me:hush@127.0.0.1:1"), "without credentials"),
        (with("region", "hush hush"), "region may hold only"),
        (with("timeout", "soon"), "bad storage options"),
    ] {
        let error = refused(AppendableTable::open(location).await, ErrorKind::BadInput, words);
        assert!(!all_of(&error).contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn sql_passes_storage_options_on() {
    let server = serve(|request| (403, refusal("Denied", request)));
    let session = SqlSession::new(SessionContext::new());
    let create = async |location: &str| {
        let options = format!(
            "'aws.endpoint' '{server}', 'access_key_id' 'me', 'aws.secret_access_key' 'hush', 'token' 'hush'"
        );
        let sql = format!(
            "CREATE EXTERNAL TABLE t STORED AS LEDGERLAKE LOCATION '{location}' OPTIONS ({options})"
        );
        session.sql(&sql).await?.collect().await
    };
    let denied = refused(create("s3://lake/t").await, ErrorKind::Other, "Denied");
    let misplaced = refused(create("folder").await, ErrorKind::BadInput, "is unknown");
    assert!(!(all_of(&denied) + &all_of(&misplaced)).contains("hush"));
}

#[tokio::test]
async fn an_s3_without_put_if_absent_is_refused() {
    for (status, words) in [(200, "the store ignores it"), (501, "the store lacks it")] {
        let server = serve(move |request| {
            if request.contains(".jsonl") {
                return (404, String::new());
            }
            assert!(!request.contains(".json"), "{request}");
            (if request.contains("if-none-match: *") { status } else { 200 }, NO_OBJECTS.to_owned())
        });
        let created = AppendableTable::create(s3(&server), trades(0..0).schema_ref()).await;
        refused(created, ErrorKind::Other, words);
    }
}

#[tokio::test]
async fn a_commit_fails_for_certain_only_if_its_one_request_was_refused() {
    for (statuses, outcome) in [
        (&[403][..], Err(ErrorKind::Other)),
        (&[503, 200], Ok(0)),
        // S3 says 409 while another put of the key is under way, which may then fail.
        (&[409, 200], Ok(0)),
        (&[409; 4], Err(ErrorKind::OutcomeUnknown)),
        (&[500, 403], Err(ErrorKind::OutcomeUnknown)),
        (&[409, 403], Err(ErrorKind::OutcomeUnknown)),
    ] {
        let appended = new_table(s3_answering(statuses)).await.append(trades(0..1)).await;
        assert_eq!(
            appended.map(|event| event.event).map_err(|error| error.kind()),
            outcome,
            "{statuses:?}"
        );
    }
}
