//! Work in a process of its own, whose peak memory is then that work's alone.

use std::io::{BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use futures::TryStreamExt;
use ledgerlake::arrow::ipc::reader::StreamReader;
use ledgerlake::{CompactOptions, ImportOptions, Point, Rows, ScanOptions};

use crate::{Result, aging, data, median, timed};

pub const FLAG: &str = "--alone";

pub struct Cost {
    pub ms: f64,
    /// The process's peak resident size.
    pub megabytes: f64,
}

impl Cost {
    /// The median time, and the most memory.
    pub fn typical(runs: impl Iterator<Item = Result<Self>>) -> Result<Self> {
        let (ms, megabytes): (Vec<_>, Vec<_>) =
            runs.map(|run| run.map(|cost| (cost.ms, cost.megabytes))).collect::<Result<_>>()?;
        Ok(Self { ms: median(&ms), megabytes: megabytes.into_iter().fold(0.0, f64::max) })
    }
}

/// Does `work` on `table` in a new process.
pub fn measure(work: &str, table: &Path) -> Result<Cost> {
    measure_fed(work, table, |_| Ok(()))
}

/// The same, with `feed` writing its standard input.
pub fn measure_fed(
    work: &str,
    table: &Path,
    feed: impl FnOnce(&mut dyn Write) -> Result,
) -> Result<Cost> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut process = command
        .args([FLAG, work])
        .arg(table)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    feed(&mut process.stdin.take().ok_or("no pipe")?)?;
    let (ms, megabytes) = serde_json::from_slice(&process.wait_with_output()?.stdout)
        .map_err(|_| format!("{work:?} failed"))?;
    Ok(Cost { ms, megabytes })
}

pub async fn serve(arguments: &[String]) -> Result {
    let [work, folder] = arguments else {
        return Err("give the work and the table".into());
    };
    if aging::is_work(work) {
        let (ms, ()) = timed(aging::work(work, Path::new(folder), folder.into())).await?;
        println!("[{ms}, {}]", peak_megabytes(std::process::id())?);
        return Ok(());
    }
    let (ms, _table) = timed(async {
        let table = data::writer(folder).await?;
        let scan = async |options, expected: u64| -> Result {
            let batches = table.scan_as_of(Point::Latest, options).await?;
            let rows =
                batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows() as u64)).await?;
            assert_eq!(rows, expected, "{work}");
            Ok(())
        };
        match work.as_str() {
            "append" => {
                let rows = StreamReader::try_new(BufReader::new(std::io::stdin()), None)?;
                table.append(Rows::from_reader(rows)).await?;
            }
            "append rows.csv" => {
                let file = Path::new(folder).with_file_name("rows.csv");
                table.append_files([file], ImportOptions::new()).await?;
            }
            "compact" => {
                let into_one = CompactOptions::new().target_size(1 << 40);
                table.compact(into_one).await?.event.ok_or("there was nothing to compact")?;
            }
            "update" => {
                let sql = "UPDATE t SET l_tax = 0 WHERE l_linenumber = 1";
                assert!(
                    crate::delete::statement(Path::new(folder), sql).await?.updated_records > 0
                );
            }
            "find" => scan(ScanOptions::new().filter("id = 12345"), 1).await?,
            _ => return Err(format!("there is no work {work:?}").into()),
        }
        Ok(table)
    })
    .await?;
    println!("[{ms}, {}]", peak_megabytes(std::process::id())?);
    Ok(())
}

pub fn peak_megabytes(process: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(kib.ok_or("peak memory is only known on Linux")?.parse::<f64>()? * 1024.0 / 1e6)
}
