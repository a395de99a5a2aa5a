//! Importing `lineitem` from Delta, beside appending the same files.

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::{ImportOptions, SourceOptions};

use crate::data::{self, LINEITEM_APPENDS};
use crate::peers::{DELTA, Peers};
use crate::{Bench, Result, empty, median, settle, timed};

const TURNS: usize = 3;

pub async fn run(bench: &mut Bench) -> Result {
    let (folder, _) = bench.place("import")?;
    let [source, table, rows] = ["delta", "table", "rows.arrows"].map(|name| folder.join(name));
    let parts = (1..=LINEITEM_APPENDS).map(|part| data::lineitem(part).collect());
    let parts: Vec<Vec<RecordBatch>> = parts.collect::<std::result::Result<_, _>>()?;
    let commits = data::save(&rows, &parts)?;
    Peers::start(&bench.folder)?.append(DELTA, &source, &rows, &commits)?;
    let mut files = Vec::from_iter(std::fs::read_dir(&source)?.flatten().map(|it| it.path()));
    files.retain(|path| path.is_file());

    let (mut imports, mut appends) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        empty(&table).and_then(|()| settle())?;
        let writer = data::writer(&table).await?;
        let import = async { Ok(writer.import_from(&source, SourceOptions::new()).await?) };
        let (ms, imported) = timed(import).await?;
        assert_eq!(imported.files as usize, files.len());
        imports.push(ms);

        empty(&table).and_then(|()| settle())?;
        let writer = data::writer(&table).await?;
        let append = async {
            for file in &files {
                writer.append_files([file], ImportOptions::new()).await?;
            }
            Ok(())
        };
        appends.push(timed(append).await?.0);
    }
    let against = ("appending its files", median(&appends));
    bench.report.add("import `lineitem` from Delta", median(&imports), against, "ms", 1.3);
    empty(&folder)
}
