//! A copy is the same table, however the table changes meanwhile. A restore can admit what it lost.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ledgerlake::{
    AppendableTable, CompactOptions, EraseOptions, ErrorKind, ExpireOptions, Location, Point,
    Result, Verify,
};

use crate::golden::Golden;
use crate::support::ledger::{contents, event_path, segment_path};
use crate::support::place::anywhere;
use crate::support::shell::Shell;
use crate::support::spy::Spy;
use crate::support::{LEVELS, ids, open, refused, table_of, trades, up_to};

async fn verified(place: &Location) -> Result<AppendableTable> {
    let copy = AppendableTable::open(place).await?;
    assert_eq!(copy.verify_deep().await?.unnamed_files, [""; 0]);
    Ok(copy)
}

#[tokio::test]
async fn a_second_run_copies_what_is_new_and_deletes_what_the_table_gave_up() -> Result<()> {
    for level in LEVELS {
        let (from, to, store) = (anywhere(), anywhere(), Spy::new());
        table_of(&from, 2).await;
        let table = open(&from, level).await?;
        for place in [&to, &store.location()] {
            let [first, second] = [table.copy(place).await?, table.copy(place).await?];
            assert_eq!([first.events, first.files, second.events, second.files], [2, 2, 0, 0]);
        }
        let mut secret = trades(6..7).columns().to_vec();
        secret[1] =
            std::sync::Arc::new(ledgerlake::arrow::array::StringArray::from(vec!["SECRET"]));
        let secret = ledgerlake::arrow::array::RecordBatch::try_new(trades(0..0).schema(), secret)?;
        table.append(secret).await?;
        table.copy(store.location()).await?;
        let has_secret = async || {
            let files = contents(&store).await;
            files.iter().any(|(_, bytes)| bytes.windows(6).any(|it| it == b"SECRET"))
        };
        assert!(has_secret().await);
        table.erase("id = 6", EraseOptions::new().columns(["sym"])).await?;
        let done = table.copy(store.location()).await?;
        assert_eq!((done.files, done.files_deleted, has_secret().await), (1, 1, false));

        table.compact(CompactOptions::new().reclaim(true)).await?;
        let done = table.copy(&to).await?;
        assert_eq!((done.head, done.files, done.files_deleted), (5, 1, 2));
        let copy = verified(&to).await?;
        assert_eq!((copy.anchor()?, ids(&copy, Point::Latest).await?), (table.anchor()?, up_to(7)));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_copy_is_sound_while_others_write_and_expire() -> Result<()> {
    let (from, kept, is_done) = (anywhere(), anywhere(), AtomicBool::new(false));
    let writer = table_of(&from, 1).await;
    let write = async {
        let mut next = 3;
        while !is_done.load(Ordering::Relaxed) {
            writer.append(trades(next..next + 1)).await?;
            writer.compact(CompactOptions::new()).await?;
            writer.expire(ExpireOptions::older_than(Duration::ZERO)).await?;
            next += 1;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    };
    let copy = async {
        for round in 0..8 {
            let to = if round % 2 == 0 { anywhere() } else { kept.clone() };
            open(&from, LEVELS[round / 2 % 2]).await?.copy(&to).await?;
            let found = ids(&verified(&to).await?, Point::Latest).await?;
            assert_eq!(found, up_to(found.len() as i64));
        }
        is_done.store(true, Ordering::Relaxed);
        Ok::<_, ledgerlake::Error>(())
    };
    futures::try_join!(Box::pin(write), Box::pin(copy)).map(drop)
}

#[tokio::test]
async fn a_copy_has_the_packs_and_checkpoints_and_every_format() -> Result<()> {
    let (from, to) = (Location::memory(), Spy::new());
    table_of(&from, 1).await;
    let table = open(&from, Verify::OnRead).await?;
    while table.head() < Some(999) {
        table.append(trades(0..0)).await?;
    }
    table.copy(to.location()).await?;
    table.append(trades(0..1)).await?;
    table.copy(to.location()).await?;
    let paths = Vec::from_iter(contents(&to).await.into_iter().map(|it| it.0));
    for copy in ["_packs/000000000000-000000000999.jsonl", "_checkpoints/000000001000.json"] {
        assert!(paths.iter().any(|path| path.ends_with(copy)), "{copy}");
    }
    verified(&to.location()).await?;
    for (format, name) in [(1, "history"), (2, "keyed"), (2, "erased")] {
        let (table, to) =
            (AppendableTable::open(Golden(format).folder().join(name)).await?, anywhere());
        table.copy(&to).await?;
        assert_eq!(verified(&to).await?.anchor()?, table.anchor()?);
    }
    Ok(())
}

#[tokio::test]
async fn a_place_with_anything_else_is_refused_and_left_as_it_is() -> Result<()> {
    for level in LEVELS {
        let (from, to, other) = (Location::memory(), Spy::new(), Spy::new());
        table_of(&from, 2).await;
        table_of(other.location(), 3).await;
        let table = open(&from, level).await?;
        refused(table.copy(other.location()).await, ErrorKind::Integrity, "is another table's");
        table.copy(to.location()).await?;
        AppendableTable::open(to.location()).await?.append(trades(6..7)).await?;
        let before = contents(&to).await;
        refused(table.copy(to.location()).await, ErrorKind::Integrity, "is behind its copy");
        for id in 7..9 {
            table.append(trades(id..id + 1)).await?;
            refused(
                table.copy(to.location()).await,
                ErrorKind::Integrity,
                "its event 2 is another",
            );
        }
        assert!(contents(&to).await == before);
    }
    let shell = Shell::new();
    shell.refuses("copy trades trades/inside", 1, "overlaps the table");
    fs::create_dir(shell.path().join("full"))?;
    fs::write(shell.path().join("full/notes.txt"), "mine")?;
    shell.refuses("copy trades full", 1, "isn't empty");
    Ok(())
}

#[tokio::test]
async fn damage_is_never_copied_and_at_full_is_mended() -> Result<()> {
    let (from, to) = (Spy::new(), Spy::new());
    let table = table_of(from.location(), 2).await;
    table.copy(to.location()).await?;
    to.flip(&segment_path(&to, 0).await, 20).await;
    to.remove(&event_path(0)).await;
    let table = open(from.location(), Verify::Full).await?;
    let mended = table.copy(to.location()).await?;
    assert_eq!((mended.events, mended.files), (1, 1));

    table.append(trades(6..9)).await?;
    from.flip(&segment_path(&from, 2).await, 20).await;
    refused(table.copy(to.location()).await, ErrorKind::Integrity, "has changed");
    assert_eq!(verified(&to.location()).await?.head(), Some(1));
    Ok(())
}

#[test]
fn a_backup_keeps_what_a_salvage_gave_up() {
    let shell = Shell::new();
    shell.does("copy trades backup");
    fs::write(shell.json(&["segments", "trades"])[1]["path"].as_str().unwrap(), "junk").unwrap();
    shell.pipe("", &["salvage", "trades", "saved"]);
    shell.refuses("copy saved backup", 1, "gave up as lost");
    shell.does("verify backup");
}

#[cfg(unix)]
#[test]
fn a_link_to_the_table_is_no_backup() {
    let shell = Shell::new();
    std::os::unix::fs::symlink("trades", shell.path().join("link")).unwrap();
    shell.refuses("copy trades link", 1, "overlaps the table");
    shell.refuses("copy trades link/inside", 1, "overlaps the table");
}

#[test]
fn a_restore_behind_an_anchor_shows_its_loss_beside_the_fork() {
    let shell = Shell::new();
    shell.does("anchor trades -o monday");
    shell.does("copy trades restored");
    shell.does("append trades january.csv");
    shell.does("anchor trades -o tuesday");
    shell.refuses("verify restored --anchor tuesday", 3, "cut off");
    shell.refuses("record-loss restored monday -m why", 1, "none is lost");
    shell.refuses("record-loss restored tuesday", 2, "--message");
    shell.does("record-loss restored tuesday -m fire");

    let admitted = "event 2 puts on record the loss of events that an anchor through event 2 covered (\"fire\")";
    assert!(shell.does("verify restored --anchor monday").contains(admitted));
    shell.refuses(
        "verify restored --anchor tuesday",
        3,
        &format!("rewritten; {admitted}, and this is"),
    );
    shell.refuses("report restored --anchor tuesday -o page.html", 3, "forked");
    let page = fs::read_to_string(shell.path().join("page.html")).unwrap();
    assert!(page.contains("has forked") && page.contains("Reason given: fire"));
    assert_eq!(shell.json(&["log", "restored"])[2]["lost_through"], 2);
}
