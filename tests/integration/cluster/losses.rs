//! Executors that die in the middle of a query.

use std::time::{Duration, Instant};

use futures::StreamExt;
use ledgerlake::{Error, ErrorKind, Verify};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::servers::Servers;
use crate::support::place::Place;
use crate::support::{new_table, open, query, refused, seeds, session, sized, trades};

async fn many_trades(place: &Place) {
    let table = new_table(place.location()).await;
    for part in 0..12 {
        table.append(trades(part * 20_000..(part + 1) * 20_000)).await.unwrap();
    }
}

fn two_executors(place: &Place) -> Servers {
    let mut servers = Servers::without_executors("4s");
    (0..2).for_each(|_| servers.add_executor(&place.flags()));
    servers
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_executor_costs_time_or_the_answer_but_no_rows() {
    let place = Place::new();
    many_trades(&place).await;
    let sql = "SELECT a.id % 5, count(*), sum(b.qty) FROM t a JOIN t AS OF EVENT 8 b USING (id) \
               WHERE a.id NOT IN (SELECT max(id) FROM t GROUP BY id / 7) GROUP BY 1 ORDER BY 1";
    let table = open(place.location(), Verify::OnRead).await.unwrap();
    let (expected, mut took) = (query(&session(&table), sql).await.unwrap(), None);
    for seed in seeds(0..sized(1, 4)) {
        let (rng, mut servers) = (&mut StdRng::seed_from_u64(seed), two_executors(&place));
        let cluster = servers.session(&table);
        query(&cluster, "SET ballista.client.io_retry_wait_time_ms = 10").await.unwrap();
        if took.is_none() {
            let began = Instant::now();
            assert_eq!(query(&cluster, sql).await.unwrap(), expected);
            took = Some(began.elapsed());
        }
        let (delay, victim) = (took.unwrap().mul_f64(rng.random()), rng.random_range(0..2));
        let kill = async {
            tokio::time::sleep(delay).await;
            servers.executors.remove(victim);
        };
        let found = tokio::time::timeout(Duration::from_secs(60), query(&cluster, sql));
        match tokio::join!(found, kill).0.unwrap_or_else(|_| panic!("seed {seed} hangs")) {
            Ok(rows) => assert_eq!(rows, expected, "seed {seed}"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Unavailable, "seed {seed}: {error}"),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_die_with_their_executors_end_the_stream_in_an_error() {
    let place = Place::new();
    many_trades(&place).await;
    let (mut servers, table) =
        (two_executors(&place), open(place.location(), Verify::OnRead).await);
    let cluster = servers.session(&table.unwrap());
    query(&cluster, "SET ballista.client.io_retry_wait_time_ms = 10").await.unwrap();
    let mut rows = cluster.sql("SELECT * FROM t").await.unwrap().stream().await.unwrap();
    rows.next().await.unwrap().unwrap();
    servers.executors.clear();
    let error = rows.filter_map(async |batch| batch.err()).boxed().next().await;
    assert_eq!(Error::from(error.expect("rows were lost")).kind(), ErrorKind::Unavailable);

    refused(query(&cluster, "SELECT sum(id) FROM t").await, ErrorKind::Unavailable, "executors");
}
