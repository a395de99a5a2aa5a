//! Checkpoints make opening cheap at any age, and can never change an anchored answer.

mod forged;
mod honest;

use std::collections::BTreeMap;
use std::sync::Arc;

use ledgerlake::chrono::TimeDelta;
use ledgerlake::{Anchor, AppendableTable, Point, Rows, TableBuilder, Verify};
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use tokio::sync::OnceCell;

use crate::support::clock::{Clock, hour};
use crate::support::ledger::contents;
use crate::support::spy::Spy;
use crate::support::{ids, trades};

const EVENTS: u64 = 3_004;

fn root(event: u64) -> String {
    format!("_checkpoints/{event:012}.json")
}

/// Long enough to fill several nodes of an index.
fn long(name: impl std::fmt::Display) -> String {
    format!("{name:_<200}")
}

/// A long random history, and what it must answer. Event n is from hour n.
struct Past {
    objects: Vec<(String, Vec<u8>)>,
    /// The ids on `main` after each event.
    main: Vec<Vec<i64>>,
    /// Each with the event that gave it, and its ids.
    tags: BTreeMap<String, (u64, Vec<i64>)>,
    /// Through each event.
    anchors: Vec<Anchor>,
    /// The events that appended under their number as a key.
    keyed: Vec<u64>,
}

fn builder(store: &Arc<Spy>, hours: u64) -> TableBuilder {
    Clock::at(hour(hours as i64)).builder(store.location()).verification(Verify::OnRead)
}

async fn reader(store: &Arc<Spy>) -> AppendableTable {
    builder(store, 10_000).open().await.unwrap()
}

fn keyed_rows(event: u64) -> Rows {
    Rows::from(trades(event as i64..event as i64 + 1)).idempotency_key(long(event))
}

impl Past {
    async fn shared() -> &'static Self {
        static PAST: OnceCell<Past> = OnceCell::const_new();
        PAST.get_or_init(Self::make).await
    }

    /// Most events add nothing, so that it is quick to make. Those near a checkpoint all do something.
    async fn make() -> Self {
        let (store, clock, rng) =
            (Spy::in_memory(), Clock::at(hour(0)), &mut StdRng::seed_from_u64(0));
        let builder = clock.builder(store.location()).verification(Verify::OnRead);
        let mut table = builder.clone().open_or_new().await.unwrap();
        let mut past = Self {
            objects: Vec::new(),
            main: Vec::new(),
            tags: BTreeMap::new(),
            anchors: Vec::new(),
            keyed: Vec::new(),
        };
        let mut branch: Option<Vec<i64>> = None;
        for event in 0..EVENTS {
            clock.set(hour(event as i64));
            if event % 1_000 == 990 || event % 1_000 == 500 {
                table = builder.clone().open().await.unwrap();
            }
            let (mut main, id) = (past.main.last().cloned().unwrap_or_default(), event as i64);
            let (target, is_busy) =
                (rng.random_range(0..event.max(1)), (event + 10) % 1_000 < 20 || event % 40 == 0);
            match if event > 0 && is_busy {
                rng.random_range(0..8)
            } else {
                rng.random_range(7..12)
            } {
                _ if event == 0 => {
                    table.append(trades(0..1)).await.unwrap();
                    main.push(0);
                }
                0 => {
                    table.rollback(target).await.unwrap();
                    main.clone_from(&past.main[target as usize]);
                }
                1 if !main.is_empty() => {
                    table.delete(format!("id = {}", main.remove(0))).await.unwrap();
                }
                2 | 3 => match branch.take() {
                    None => {
                        table
                            .create_branch(&long(event).replace('_', ""), Point::Latest)
                            .await
                            .unwrap();
                        branch = Some(main.clone());
                    }
                    Some(_) => {
                        let name = table.branches().remove(0).name;
                        table.delete_branch(&name).await.unwrap();
                    }
                },
                4..7 => {
                    table.append(keyed_rows(event)).await.unwrap();
                    past.keyed.push(event);
                    main.push(id);
                }
                7 if target + 3 >= event || is_busy || past.main[target as usize] == main => {
                    let target = if is_busy { target } else { event - 1 };
                    table.create_tag(&long(event), target).await.unwrap();
                    past.tags.insert(long(event), (event, past.main[target as usize].clone()));
                }
                7 | 8 => {
                    table.create_tag(&long(event), Point::Latest).await.unwrap();
                    past.tags.insert(long(event), (event, main.clone()));
                }
                _ => {
                    _ = table
                        .append(Rows::from(trades(0..0)).idempotency_key(long(event)))
                        .await
                        .unwrap()
                }
            }
            assert_eq!(table.head(), Some(event));
            past.main.push(main);
            past.anchors.push(table.anchor().unwrap());
        }
        past.objects = contents(&store).await;
        past
    }

    async fn store(&self) -> Arc<Spy> {
        let store = Spy::in_memory();
        for (path, bytes) in &self.objects {
            store.write(path, bytes.clone()).await;
        }
        store
    }

    /// Points around each checkpoint, and some others, with their ids.
    fn points(&self, random: usize) -> Vec<(Point, &Vec<i64>)> {
        let rng = &mut StdRng::seed_from_u64(1);
        let events = [0, 999, 1_000, 1_999, 2_000, 2_999, 3_000, EVENTS - 1];
        let events = events.into_iter().chain((0..EVENTS).choose_multiple(rng, random));
        let mut points = Vec::new();
        for event in events {
            let (time, ids) = (hour(event as i64), &self.main[event as usize]);
            let until = time + TimeDelta::hours(1) - TimeDelta::nanoseconds(1);
            points
                .extend([Point::Event(event), time.into(), until.into()].map(|point| (point, ids)));
        }
        let tags = self.tags.iter().choose_multiple(rng, 3 + random);
        points.extend(tags.into_iter().map(|(name, (_, ids))| (Point::Tag(name.clone()), ids)));
        points
    }

    async fn check(&self, table: &AppendableTable, random: usize) {
        for (point, expected) in self.points(random) {
            assert_eq!(&ids(table, point.clone()).await.unwrap(), expected, "{point}");
        }
    }
}

/// Each event replaces the one row, or is a tag, or adds nothing. In each window, a branch starts in the one before.
async fn with_one_live_segment(events: u64) -> Arc<Spy> {
    let (store, clock) = (Spy::in_memory(), Clock::at(hour(0)));
    let table = clock.builder(store.location()).open_or_new().await.unwrap();
    for event in 0..events {
        clock.set(hour(event as i64));
        match event % 100 {
            0 => {
                _ = table
                    .replace_where("true", trades(event as i64..event as i64 + 1))
                    .await
                    .unwrap()
            }
            1 => _ = table.create_tag(&event.to_string(), Point::Latest).await.unwrap(),
            2 if event % 1_000 == 602 => {
                _ = table.create_branch("old", event.saturating_sub(1_000)).await.unwrap()
            }
            3 if event % 1_000 == 603 => _ = table.delete_branch("old").await.unwrap(),
            _ => _ = table.append(trades(0..0)).await.unwrap(),
        }
    }
    store
}
