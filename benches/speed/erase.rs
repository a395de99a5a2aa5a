//! Erasing one person beside a `DELETE`, and what personal columns cost a load.

use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use ledgerlake::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use ledgerlake::{AppendableTable, EraseOptions, Point, ScanOptions, Verify};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{Bench, Result, data, empty, median, settle, timed};

const SEGMENTS: i64 = 20;
const SEGMENT_ROWS: i64 = 200_000;
const TURNS: i64 = 3;

fn customers(segment: i64) -> Result<RecordBatch> {
    let (ids, rng) =
        (segment * SEGMENT_ROWS..(segment + 1) * SEGMENT_ROWS, &mut StdRng::seed_from_u64(0));
    let mut text = |spell: fn(u64) -> String| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(ids.clone().map(|_| spell(rng.random()))))
    };
    let texts = [
        ("name", text(|number| format!("Customer {}", number >> 32))),
        ("email", text(|number| format!("{:x}@example.org", number >> 16))),
        ("city", text(|number| format!("City {}", number % 200))),
    ];
    let spent = Float64Array::from_iter_values(ids.clone().map(|_| rng.random_range(0.0..1e4)));
    let numbers: [(_, ArrayRef); 2] =
        [("id", Arc::new(Int64Array::from_iter_values(ids))), ("spent", Arc::new(spent))];
    Ok(RecordBatch::try_from_iter(numbers.into_iter().chain(texts))?)
}

/// Gives the milliseconds that the appends took.
async fn load(folder: &Path, personal: bool, parts: &[RecordBatch]) -> Result<f64> {
    empty(folder)?;
    settle()?;
    let table = AppendableTable::builder(folder).verification(Verify::OnRead);
    let table = if personal { table.personal(["name", "email"]) } else { table };
    let append = async {
        let table = table.open_or_new().await?;
        for part in parts {
            table.append(part.clone()).await?;
        }
        Ok(())
    };
    Ok(timed(append).await?.0)
}

/// Of all segments but the first.
async fn scan(folder: &Path) -> Result<f64> {
    let rows = async {
        let others = ScanOptions::new().filter(format!("id >= {SEGMENT_ROWS}"));
        let rows = data::writer(folder).await?.scan_as_of(Point::Latest, others).await?;
        Ok(rows.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows() as i64)).await?)
    };
    let (ms, rows) = timed(rows).await?;
    assert_eq!(rows, (SEGMENTS - 1) * SEGMENT_ROWS);
    Ok(ms)
}

async fn erase(folder: &Path, filter: &str, options: EraseOptions) -> Result<(f64, u64)> {
    settle()?;
    timed(async { Ok(data::writer(folder).await?.erase(filter, options).await?.segments) }).await
}

async fn delete(folder: &Path, filter: &str) -> Result<f64> {
    settle()?;
    Ok(timed(async { Ok(data::writer(folder).await?.delete(filter).await?) }).await?.0)
}

pub async fn run(bench: &mut Bench) -> Result {
    let folder = bench.folder.join("erase");
    let [plain, erased, twin] = ["plain", "erased", "twin"].map(|name| folder.join(name));
    let parts = (0..SEGMENTS).map(customers).collect::<Result<Vec<_>>>()?;
    let (mut times, cells) = ([(); 9].map(|()| Vec::new()), ["name", "email"]);
    for turn in 0..TURNS {
        let one = |segment: i64| format!("id = {}", segment * SEGMENT_ROWS + 777 + turn);
        let loads = [load(&plain, false, &parts).await?, load(&erased, true, &parts).await?];
        load(&twin, true, &parts).await?;
        let of_cells = erase(&erased, &one(0), EraseOptions::new().columns(cells)).await?;
        let scans = [scan(&twin).await?, scan(&erased).await?];
        let (of_row, one_delete) =
            (erase(&erased, &one(1), EraseOptions::new()).await?, delete(&twin, &one(1)).await?);
        let in_each = format!("id % {SEGMENT_ROWS} = 999");
        let everywhere = erase(&erased, &in_each, EraseOptions::new().columns(cells)).await?;
        assert_eq!((of_cells.1, of_row.1, everywhere.1), (1, 1, SEGMENTS as u64));
        let edits =
            [one_delete, of_cells.0, of_row.0, delete(&twin, &in_each).await?, everywhere.0];
        let all = loads.into_iter().chain(scans).chain(edits);
        times.iter_mut().zip(all).for_each(|(times, ms)| times.push(ms));
    }
    let [plain, personal, twin, untouched, delete, cells, row, deletes, everywhere] =
        times.map(|times| median(&times));
    for (work, ours, against, target) in [
        ("erase two cells of one row", cells, ("`DELETE`", delete), 1.5),
        ("erase one whole row", row, ("`DELETE`", delete), 1.5),
        ("erase two cells in each segment", everywhere, ("`DELETE`", deletes), 1.5),
        ("load with two personal columns", personal, ("without", plain), 1.5),
        ("scan the segments beside an erasure", untouched, ("no erasure", twin), 1.0),
    ] {
        bench.report.add(work, ours, against, "ms", target);
    }
    empty(&folder)
}
