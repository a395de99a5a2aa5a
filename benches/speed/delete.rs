//! Deleting one row of `lineitem`, beside delta-rs.

use std::path::Path;

use futures::TryStreamExt;
use ledgerlake::arrow::array::{AsArray, RecordBatch};
use ledgerlake::arrow::datatypes::Int64Type;
use ledgerlake::datafusion::prelude::SessionContext;
use ledgerlake::{EventInfo, SqlSession};

use crate::data::{self, LINEITEM_APPENDS};
use crate::peers::{DELTA, Peers};
use crate::reads::OURS;
use crate::report::figure;
use crate::{Bench, Result, empty, median, settle, timed};

/// Opens the table, and gives the statement's event.
pub async fn statement(table: &Path, sql: &str) -> Result<EventInfo> {
    let (table, session) = (data::writer(table).await?, SqlSession::new(SessionContext::new()));
    session.context().register_table("t", table.provider()?)?;
    session.sql(sql).await?.collect().await?;
    Ok(table.log().await?.pop().ok_or("there is no table")?)
}

pub async fn run(bench: &mut Bench) -> Result {
    let (folder, peers) = (bench.folder.join("delete"), &mut Peers::start(&bench.folder)?);
    empty(&folder)?;
    let (ours, theirs, file) = (folder.join(OURS), folder.join(DELTA), folder.join("rows.arrows"));
    let parts = (1..=LINEITEM_APPENDS).map(|part| data::lineitem(part).collect());
    let parts: Vec<Vec<RecordBatch>> = parts.collect::<std::result::Result<_, _>>()?;
    peers.append(DELTA, &theirs, &file, &data::save(&file, &parts)?)?;
    crate::lineitem::append_all(&ours, &parts).await?;
    settle()?;
    let [mut deletes, mut peers_deletes, mut feeds] = [(); 3].map(|()| Vec::new());
    for batches in &parts {
        let order = batches[batches.len() / 2].column(0).as_primitive::<Int64Type>().value(0);
        let filter = format!("l_orderkey = {order} AND l_linenumber = 1");
        let (ms, event) = timed(statement(&ours, &format!("DELETE FROM t WHERE {filter}"))).await?;
        let (peers_ms, rows) = peers.delete(&theirs, &filter)?;
        let changes = async {
            let changes = data::writer(&ours).await?.changes(event.event - 1, None).await?;
            Ok(changes.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await?)
        };
        let (feed_ms, changed) = timed(changes).await?;
        assert_eq!((event.deleted_records, rows, changed), (1, 1, 1));
        deletes.push(ms);
        peers_deletes.push(peers_ms);
        feeds.push(feed_ms);
        settle()?;
    }
    println!("- open, then read that change: {} ms", figure(median(&feeds)));
    let work = "open `lineitem`, delete one row";
    bench.report.add(work, median(&deletes), (DELTA, median(&peers_deletes)), "ms", 1.0);
    empty(&folder)
}
