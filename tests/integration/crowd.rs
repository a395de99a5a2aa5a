//! Many processes on one table, and processes that are killed.
//!
//! `LEDGERLAKE_EXHAUSTIVE=1` gives the sizes in `docs/reliability.md`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ledgerlake::{AppendableTable, Operation, Point};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use crate::support::place::Place;
use crate::support::{ids, new_table, seeds, sized, up_to};

const ROWS: i64 = 3;

fn start(place: &Place, args: &[&str], input: &str) -> Child {
    let args = args.iter().map(|&arg| if arg == "TABLE" { &place.table } else { arg });
    let mut command = Command::new(env!("CARGO_BIN_EXE_ledgerlake"));
    command
        .args(args)
        .args(place.flags())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child
}

/// Runs the program, which must succeed or end with one of these codes.
fn run(place: &Place, args: &[&str], input: &str, tolerated: &[i32]) -> Option<Output> {
    let output = start(place, args, input).wait_with_output().unwrap();
    let code = output.status.code().unwrap_or_else(|| panic!("{args:?}: {output:?}"));
    assert!(
        code == 0 || tolerated.contains(&code),
        "{args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    (code == 0).then_some(output)
}

/// The ids of the append with this number, as CSV.
fn rows_of(append: i64) -> String {
    (append * ROWS..(append + 1) * ROWS).fold("id\n".to_owned(), |csv, id| format!("{csv}{id}\n"))
}

fn create() -> Place {
    let place = Place::new();
    run(&place, &["create", "TABLE", "--schema", "id BIGINT"], "", &[]);
    place
}

/// Half of the writers hold one handle, and the others start the program for each append.
fn write(place: &Place, writer: i64, appends: std::ops::Range<i64>) {
    if writer % 2 == 0 {
        let insert = |append| {
            format!(
                "SET ledgerlake.message = '{0}'; INSERT INTO t SELECT * FROM range({0}, {1});",
                append * ROWS,
                (append + 1) * ROWS
            )
        };
        run(place, &["sql", "--table", "TABLE"], &appends.map(insert).collect::<String>(), &[]);
    } else {
        for append in appends {
            let message = format!("--message={}", append * ROWS);
            run(place, &["append", "TABLE", "-", &message], &rows_of(append), &[]);
        }
    }
}

/// The event that a query read, and its ids in order. Its point may expire under it.
fn read(place: &Place, level: &str) -> Option<(u64, Vec<i64>)> {
    let sql = "SELECT id FROM t ORDER BY id";
    let output =
        run(place, &["sql", "--table", "TABLE", sql, "--format=csv", "--stats", level], "", &[4])?;
    let stats: Value = serde_json::from_slice(&output.stderr).unwrap();
    let ids = String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .skip(1)
        .map(|id| id.parse().unwrap())
        .collect();
    Some((stats["scans"][0]["as_of_event"].as_u64().unwrap(), ids))
}

async fn sorted_ids(table: &AppendableTable) -> Vec<i64> {
    let mut ids = ids(table, Point::Latest).await.unwrap();
    ids.sort_unstable();
    ids
}

/// The first id of each append by its event, from its message.
async fn first_ids(place: &Place) -> BTreeMap<u64, i64> {
    let log = new_table(place.location()).await.log().await.unwrap();
    let appends = log.into_iter().filter(|event| event.operation == Operation::Append);
    appends.map(|event| (event.event, event.message.unwrap().parse().unwrap())).collect()
}

#[tokio::test]
async fn many_writers_add_each_row_once_while_others_compact_expire_tag_and_read() {
    let ((writers, appends), place, began) = (sized((4, 10), (16, 100)), &create(), Instant::now());
    let (is_done, seed) = (&AtomicBool::new(false), seeds(0..1).start);
    let answers: Vec<_> = thread::scope(|scope| {
        let chore = |number: u64| {
            let (mut rng, mut answers) = (StdRng::seed_from_u64(seed * 4 + number), Vec::new());
            for turn in (0..).take_while(|&turn| turn < 2 || !is_done.load(Ordering::Relaxed)) {
                thread::sleep(Duration::from_millis(rng.random_range(0..200)));
                match number {
                    // Another compaction may take its inputs, and an expiry then their files.
                    0 | 1 => drop(run(place, &["compact", "TABLE"], "", &[4, 5])),
                    2 => drop(run(place, &["expire", "TABLE", "--older-than=0s"], "", &[])),
                    3 => {
                        drop(run(place, &["tag", "create", "TABLE", &format!("t{turn}")], "", &[4]))
                    }
                    4 => answers.extend(read(place, "--verify=full")),
                    _ => answers.extend(read(place, "--verify=on-read")),
                }
            }
            answers
        };
        let chores: Vec<_> = (0..6).map(|number| scope.spawn(move || chore(number))).collect();
        let writing = (0..writers)
            .map(|n| scope.spawn(move || write(place, n, n * appends..(n + 1) * appends)));
        let written: Vec<_> =
            writing.collect::<Vec<_>>().into_iter().map(|writer| writer.join()).collect();
        is_done.store(true, Ordering::Relaxed);
        assert!(written.iter().all(Result::is_ok));
        chores.into_iter().flat_map(|chore| chore.join().unwrap()).collect()
    });
    let (seconds, table) = (began.elapsed().as_secs(), new_table(place.location()).await);
    table.verify_deep().await.unwrap();
    assert_eq!(sorted_ids(&table).await, up_to(writers * appends * ROWS));
    let firsts = first_ids(place).await;
    assert!(!answers.is_empty());
    for (event, found) in &answers {
        let mut expected: Vec<_> =
            firsts.range(..=event).flat_map(|(_, &first)| first..first + ROWS).collect();
        expected.sort_unstable();
        assert_eq!(found, &expected, "as of event {event}");
    }
    let mut events = BTreeMap::<_, u64>::new();
    table
        .log()
        .await
        .unwrap()
        .iter()
        .for_each(|event| *events.entry(event.operation.to_string()).or_default() += 1);
    println!("{writers} writers in {seconds} s: {events:?}, and {} answers checked", answers.len());
}

#[tokio::test]
async fn a_killed_writer_loses_nothing_acknowledged_and_its_retry_doubles_nothing() {
    let (kills, place) = (sized(15, 1_000), &create());
    let rng = &mut StdRng::seed_from_u64(seeds(0..1).start);
    let watcher = new_table(place.location()).await;
    let (mut killed, mut landed, mut appends, mut usual) = (0, 0, 0, Duration::from_millis(20));
    while killed < kills {
        let key = format!("--idempotency-key={appends}");
        let (args, input) = match rng.random_range(0..10) {
            0 => (vec!["compact", "TABLE", "--reclaim"], String::new()),
            1 => (
                vec!["expire", "TABLE", "--older-than=0s", "--stray-grace=0s", "--remove-orphans"],
                String::new(),
            ),
            _ => (vec!["append", "TABLE", "-", &key], rows_of(appends)),
        };
        let (before, mut child) = (watcher.head(), start(place, &args, &input));
        // The start of a run only loads the program.
        thread::sleep(usual.mul_f64(rng.random_range(0.3..1.1)));
        child.kill().unwrap();
        let ended = child.wait_with_output().unwrap();
        let is_acknowledged = ended.status.success() || !ended.stdout.is_empty();
        assert!(is_acknowledged || ended.stderr.is_empty(), "{ended:?}");
        watcher.reload().await.unwrap();
        killed += u64::from(!ended.status.success());
        landed += u64::from(!is_acknowledged && watcher.head() != before);
        if input.is_empty() {
            continue;
        }
        assert!(!is_acknowledged || watcher.head() != before);
        if !is_acknowledged {
            let began = Instant::now();
            run(place, &args, &input, &[]);
            usual = if watcher.head() == before { (usual + began.elapsed()) / 2 } else { usual };
        }
        appends += 1;
        watcher.reload().await.unwrap();
        assert_eq!(
            watcher.log().await.unwrap().pop().unwrap().total_records,
            Some((appends * ROWS) as u64)
        );
    }
    watcher.verify_deep().await.unwrap();
    assert_eq!(sorted_ids(&watcher).await, up_to(appends * ROWS));
    println!(
        "{killed} kills among {appends} appends; {landed} fell between a commit and its report"
    );
}

#[cfg(unix)]
#[test]
fn ctrl_c_aborts_the_upload_and_ends_the_program_by_its_signal() {
    use std::os::unix::process::ExitStatusExt;
    let folder = tempfile::tempdir().unwrap();
    let place =
        &Place { table: folder.path().join("t").display().to_string(), options: Vec::new() };
    run(place, &["create", "TABLE", "--schema", "id VARCHAR"], "", &[]);
    let endless = "INSERT INTO t SELECT uuid() FROM range(0, 1000000000000)";
    let child = start(place, &["sql", "--table", "TABLE", endless], "");
    let files = || {
        let entries = std::fs::read_dir(folder.path().join("t/data")).unwrap().flatten();
        entries.filter(|file| file.file_name().to_string_lossy().contains(".parquet")).count()
    };
    let began = Instant::now();
    while files() == 0 && began.elapsed() < Duration::from_secs(300) {
        thread::sleep(Duration::from_millis(20));
    }
    let uploads = files();
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.signal(), uploads, files()), (Some(2), 1, 0));
    assert!(String::from_utf8_lossy(&ended.stderr).starts_with("interrupted"));
    run(place, &["verify", "TABLE", "--deep"], "", &[]);
}
