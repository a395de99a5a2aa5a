//! Imports point down the list of modules in `docs/architecture.md`, and the core is pure.

use std::fs;
use std::path::{Path, PathBuf};

/// What its list of dependencies can't keep out.
const IMPURE: [&str; 6] = ["async ", "::now(", "std::fs", "std::env", "std::net", "std::thread"];

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// Without comments and unit tests.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect()
}

#[test]
fn each_module_imports_only_those_below_it() {
    let table = include_str!("../../docs/architecture.md").split("| module |").nth(1).unwrap();
    let rows: Vec<_> = table.lines().skip(2).take_while(|row| row.starts_with('|')).collect();
    let row_of = |module: &str| {
        let is_in = |row: &&str| row.split('|').nth(1).unwrap().contains(&format!("`{module}`"));
        rows.iter().position(is_in).unwrap_or_else(|| panic!("{module} isn't on the page"))
    };
    for path in fs::read_dir("src").unwrap().map(|entry| entry.unwrap().path()) {
        let module = path.file_stem().unwrap().to_str().unwrap();
        // The program is a crate of its own, and the fault tests may use anything.
        if ["lib", "cli", "fault_tests"].contains(&module) {
            continue;
        }
        for file in files(path.clone()) {
            let (code, own) = (code(&file), row_of(module));
            for rest in code.split("crate::").skip(1) {
                let used = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                assert!(used == module || row_of(used) > own, "{file:?} imports {used}");
            }
        }
    }
}

#[test]
fn the_core_has_no_clock_and_no_files() {
    for file in files("core/src".into()) {
        let code = code(&file);
        assert_eq!(IMPURE.iter().find(|word| code.contains(*word)), None, "{file:?}");
    }
}
