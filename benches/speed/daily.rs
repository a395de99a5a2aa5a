//! A table with a primary key that changes daily, from Python, beside delta-rs and Lance.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::peers::SOURCE;
use crate::python::install_package;
use crate::{Bench, Result, empty};

pub fn run(bench: &mut Bench) -> Result {
    let (python, folder) = (install_package(&bench.folder)?, bench.folder.join("daily"));
    empty(&folder)?;
    let script = Path::new(SOURCE).join("daily.py");
    let ran = Command::new(python).arg(script).arg(&folder).stderr(Stdio::inherit()).output()?;
    for line in String::from_utf8(ran.stdout)?.lines() {
        let (work, ours, against, theirs, unit, target): (&str, _, &str, _, &str, _) =
            serde_json::from_str(line)?;
        let unit =
            ["ms", "kB", "MB"].into_iter().find(|it| *it == unit).ok_or("an unknown unit")?;
        bench.report.add(work, ours, (against, theirs), unit, target);
    }
    ran.status.success().then(|| empty(&folder)).ok_or("daily.py failed")?
}
