//! Random histories with erasures, against a list of each event's rows.

use ledgerlake::{CompactOptions, ErrorKind, Operation};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::support::{LEVELS, open, seeds, sized};

#[derive(Clone, Debug)]
struct Row {
    id: i64,
    spent: i64,
    /// The events that erased its name, and all of it.
    name_erased: Option<u64>,
    row_erased: Option<u64>,
}

impl Row {
    /// As it is left, unless it is gone.
    fn line(&self) -> Option<String> {
        let name = self.name_erased.map_or(format!("N{}", self.id), |_| "NULL".to_owned());
        self.row_erased.is_none().then(|| format!("{} {name} {}", self.id, self.spent))
    }
}

/// `states` has the rows as of each event so far.
async fn step(rng: &mut StdRng, table: &AppendableTable, states: &mut Vec<Vec<Row>>) {
    let (next, mut rows) = (states.len() as u64, states.last().unwrap().clone());
    let (rest, earlier) = (rng.random_range(0..7), rng.random_range(0..next));
    let (filter, passes) = (format!("id % 7 = {rest}"), |row: &Row| row.id % 7 == rest);
    match rng.random_range(0..10) {
        0..3 => {
            let ids = 100 * next as i64..100 * next as i64 + rng.random_range(1..9);
            table.append(people(ids.clone())).await.unwrap();
            let new = |id| Row { id, spent: id * 10, name_erased: None, row_erased: None };
            rows.extend(ids.map(new));
        }
        3 => {
            table.delete(filter).await.unwrap();
            rows.retain(|row| !passes(row));
        }
        4 => {
            sql(table, &format!("UPDATE t SET spent = spent + 1 WHERE {filter}")).await.unwrap();
            rows.iter_mut().filter(|row| passes(row)).for_each(|row| row.spent += 1);
        }
        5 => _ = table.compact(CompactOptions::new()).await.unwrap(),
        6 => {
            table.rollback(earlier).await.unwrap();
            rows = states[earlier as usize].clone();
        }
        kind => {
            let options = EraseOptions::new();
            let options = if kind == 7 { options } else { options.columns(["name"]) };
            table.erase(filter, options).await.unwrap();
            for row in states.iter_mut().flatten().chain(&mut rows).filter(|row| passes(row)) {
                let erased = if kind == 7 { &mut row.row_erased } else { &mut row.name_erased };
                erased.get_or_insert(next);
            }
        }
    }
    states.resize(table.head().unwrap() as usize + 1, rows);
}

async fn check(table: &AppendableTable, event: u64, rows: &[Row]) {
    let (session, rest) = (session(table), session(&table.without_erased(true)));
    let all = format!("SELECT id, name, spent FROM t AS OF EVENT {event} ORDER BY id");
    let left = Vec::from_iter(rows.iter().filter_map(Row::line));
    assert_eq!(query(&rest, &all).await.unwrap(), left, "event {event}");

    let shown = Vec::from_iter(rows.iter().filter(|it| it.row_erased.is_none_or(|by| by > event)));
    let lacks_row = shown.iter().any(|row| row.row_erased.is_some());
    let lacks_name = shown.iter().any(|row| row.name_erased > Some(event));
    match query(&session, &all).await {
        Ok(found) => assert!(found == left && !lacks_row && !lacks_name, "event {event}"),
        Err(error) => {
            // A later erasure may have taken a null that was copied from an earlier one.
            let has_null = shown.iter().any(|row| row.name_erased.is_some());
            assert!(error.kind() == ErrorKind::Erased && (lacks_row || has_null), "{error}");
        }
    }
    let sum = format!("SELECT coalesce(sum(spent), 0) FROM t AS OF EVENT {event}");
    let expected = vec![shown.iter().map(|row| row.spent).sum::<i64>().to_string()];
    let expected = if lacks_row { Err(ErrorKind::Erased) } else { Ok(expected) };
    assert_eq!(query(&session, &sum).await.map_err(|it| it.kind()), expected, "event {event}");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_point_is_as_it_was_or_refused() {
    let mut erasures = 0;
    for seed in seeds(0..sized(4, 40)) {
        println!("seed {seed}");
        let (rng, store) = (&mut StdRng::seed_from_u64(seed), Spy::in_memory());
        let table = builder(&store).property("edits", ["mark", "rewrite"][seed as usize % 2]);
        let table = table.property("personal", ["all", "name", "email"][seed as usize % 3]);
        let table = table.create(&people(0..0).schema()).await.unwrap();
        let mut states = vec![Vec::new()];
        for _ in 0..40 {
            step(rng, &table, &mut states).await;
        }
        let table = open(store.location(), LEVELS[seed as usize / 2 % 2]).await.unwrap();
        for (event, rows) in (0..).zip(&states) {
            check(&table, event, rows).await;
        }
        let erased =
            states.iter().flatten().filter(|it| it.name_erased.or(it.row_erased).is_some());
        let names = Vec::from_iter(erased.map(|row| format!(" N{} ", row.id)));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        assert_eq!(holding(&store, &names).await, [""; 0]);
        table.verify_deep().await.unwrap();
        let log = table.log().await.unwrap();
        erasures += log.iter().filter(|event| event.operation == Operation::Erase).count();
    }
    assert!(erasures >= 20, "{erasures}");
}
