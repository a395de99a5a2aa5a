//! `sql --cluster`, and the servers' own flags.

use std::process::Command;

use serde_json::Value;

use super::servers::Servers;
use crate::support::shell::Shell;

#[test]
fn sql_runs_there_with_its_stats_and_exit_codes() {
    let (shell, servers) = (Shell::new(), Servers::start());
    // A name that a URL and a plan would each take apart.
    let name = "tra.des #1 %20";
    std::fs::rename(shell.path().join("trades"), shell.path().join(name)).unwrap();
    let table = format!("t={name}");
    let sql = |flags: &[&str]| {
        let args = ["sql", "--cluster", &servers.url, "--table", &table, "--format", "csv"];
        shell.pipe("", &[&args, flags].concat())
    };
    let ran = sql(&["--stats", "SELECT sum(qty) AS q FROM t WHERE id < 2"]);
    assert_eq!(ran.out, "q\n200\n", "{}", ran.err);
    let stats: Value = serde_json::from_str(&ran.err).unwrap();
    assert_eq!(
        [&stats["scans"][0]["segments_scanned"], &stats["scans"][0]["segments_skipped"]],
        [1, 1]
    );
    assert_eq!(sql(&["SELECT 1 FROM t", "--receipt", "r.json"]).code, 2);

    let segment = shell.json(&["segments", name])[0]["path"].as_str().unwrap().to_owned();
    std::fs::write(segment, "PAR1").unwrap();
    for level in ["full", "on-read"] {
        let ran = sql(&["--verify", level, "SELECT * FROM t"]);
        assert_eq!((ran.code, &ran.out[..]), (3, ""), "{}", ran.err);
    }
}

#[test]
fn wrong_addresses_are_named() {
    let (shell, servers) = (Shell::new(), Servers::without_executors("60s"));
    let port = servers.url.rsplit(':').next().unwrap();
    shell.refuses(&format!("cluster scheduler --port {port}"), 1, "can't listen on 127.0.0.1");
    shell.refuses("cluster scheduler --bind 0.0.0.0", 2, "with --host");
    shell.refuses("cluster executor --scheduler s3://x", 2, "df://HOST:PORT");
    shell.refuses("cluster executor --work-dir no/such", 1, "another --work-dir");
    let url = servers.url.clone();
    drop(servers);
    shell.fails(&["sql", "--cluster", &url, "-t", "trades", "SELECT * FROM trades"], 6, "is down");
}

#[cfg(unix)]
#[test]
fn an_executor_that_is_told_to_stop_leaves_no_rows_behind() {
    let (shell, mut servers) = (Shell::new(), Servers::start());
    shell.ok(&["sql", "--cluster", &servers.url, "-t", "trades", "SELECT * FROM trades"]);
    assert_eq!(std::fs::read_dir(servers.work.path()).unwrap().count(), 2);
    for executor in &mut servers.executors {
        let stop = format!("kill {}", executor.0.id());
        assert!(Command::new("sh").args(["-c", &stop]).status().unwrap().success());
        assert!(executor.0.wait().unwrap().success());
    }
    assert_eq!(std::fs::read_dir(servers.work.path()).unwrap().count(), 0);
}
