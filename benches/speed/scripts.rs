//! The parts that are written in Python.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::peers::{SOURCE, install};
use crate::python::install_package;
use crate::{Bench, PROGRAM, Result, empty};

/// Runs the script of that name, which imports the Python package.
pub fn with_package(bench: &mut Bench, part: &str) -> Result {
    run(bench, &install_package(&bench.folder)?, &format!("{part}.py"), &[])
}

pub fn with_program(bench: &mut Bench, part: &str) -> Result {
    run(bench, &install(&bench.folder)?, "program.py", &[PROGRAM, part])
}

fn run(bench: &mut Bench, python: &Path, script: &str, arguments: &[&str]) -> Result {
    let (folder, mut command) = (bench.folder.join("script"), Command::new(python));
    empty(&folder)?;
    command.arg("-B").arg(Path::new(SOURCE).join(script)).arg(&folder).args(arguments);
    let ran = command.stderr(Stdio::inherit()).output()?;
    for line in String::from_utf8(ran.stdout)?.lines() {
        let (work, ours, against, theirs, unit, target): (&str, _, &str, _, &str, _) =
            serde_json::from_str(line)?;
        let unit =
            ["ms", "kB", "MB"].into_iter().find(|it| *it == unit).ok_or("an unknown unit")?;
        bench.report.add(work, ours, (against, theirs), unit, target);
    }
    ran.status.success().then(|| empty(&folder)).ok_or(format!("{script} failed"))?
}
