//! What each side does when one bit of a past version's data file has flipped.

use std::fs;
use std::path::{Path, PathBuf};

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::{ErrorKind, ScanOptions};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::commits::ALL;
use crate::peers::{PEERS, Peers};
use crate::reads::{OURS, Read};
use crate::report::header;
use crate::{Bench, Result, data, empty};

const TRIES: usize = 200;
/// In hundreds of rows.
const APPEND_SIZE: u64 = 100;

fn data_file(table: &Path) -> Result<PathBuf> {
    let is_data =
        |file: &PathBuf| file.extension().is_some_and(|end| end == "parquet" || end == "lance");
    Ok(data::files_under(table)?.into_iter().find(is_data).ok_or("there is no data file")?)
}

/// `read` gives `None` for a refusal. Prints the side's row, and gives how often the rows were wrong.
async fn try_flips<T: PartialEq>(
    side: &str,
    file: &Path,
    mut read: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<usize> {
    let (sound, rng) = (fs::read(file)?, &mut StdRng::seed_from_u64(0));
    let expected = read().await?.ok_or("the sound table was refused")?;
    let (mut wrong, mut refused) = (0, 0);
    for _ in 0..TRIES {
        let (mut bytes, bit) = (sound.clone(), rng.random_range(0..8 * sound.len()));
        bytes[bit / 8] ^= 1 << (bit % 8);
        fs::write(file, bytes)?;
        match read().await? {
            Some(rows) => wrong += usize::from(rows != expected),
            None => refused += 1,
        }
        fs::write(file, &sound)?;
        assert!(read().await?.as_ref() == Some(&expected), "{side} doesn't repeat a sound read");
    }
    println!("| {side} | {wrong} | {refused} | {} |", TRIES - wrong - refused);
    Ok(wrong)
}

pub async fn run(bench: &mut Bench) -> Result {
    let folder = bench.folder.join("flips");
    empty(&folder)?;
    let append =
        |number: u64| (0..APPEND_SIZE).map(move |at| data::trades(number * APPEND_SIZE + at));
    let appends: Vec<Vec<RecordBatch>> =
        vec![append(0).collect::<Result<_>>()?, append(1).collect::<Result<_>>()?];
    let (rows, ours) = (folder.join("rows.arrows"), folder.join(OURS));
    let commits = data::save(&rows, &appends)?;
    header(&["of 200 reads", "gave wrong rows", "failed", "gave the right rows"]);

    let table = data::writer(&ours).await?;
    table.append(appends[0].clone()).await?;
    let file = data_file(&ours)?;
    table.append(appends[1].clone()).await?;
    let read = async || {
        let scan = data::writer(&ours).await?.scan_as_of(0, ScanOptions::new()).await?;
        match scan.into_batches().await {
            Err(error) if error.kind() == ErrorKind::Integrity => Ok(None),
            read => Ok(Some(read?.0)),
        }
    };
    assert_eq!(try_flips(OURS, &file, read).await?, 0);

    for peer in PEERS {
        let (table, mut peers) = (folder.join(peer), Peers::start(&bench.folder)?);
        peers.append(peer, &table, &rows, &commits[..1])?;
        let file = data_file(&table)?;
        peers.append(peer, &table, &rows, &commits[1..])?;
        let read = async || {
            // A reader that crashes has at least given no rows.
            peers.digest(peer, &table, &Read { version: 0, ..ALL }).or_else(|_| {
                peers = Peers::start(&bench.folder)?;
                Ok(None)
            })
        };
        try_flips(peer, &file, read).await?;
    }
    empty(&folder)
}
