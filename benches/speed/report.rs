//! Gathers the ratios that have targets, and prints them.

use std::path::Path;

use crate::{Result, chart};

/// Our figure beside another's, in one unit.
pub struct Ratio {
    pub work: String,
    pub ours: f64,
    pub against: String,
    pub theirs: f64,
    pub unit: &'static str,
    /// The most that `ours / theirs` should be.
    pub target: f64,
}

impl Ratio {
    pub fn value(&self) -> f64 {
        self.ours / self.theirs
    }

    pub fn is_met(&self) -> bool {
        self.value() <= self.target
    }

    fn row(&self) -> String {
        let Self { work, against, unit, target, .. } = self;
        let (ours, theirs, ratio) = (figure(self.ours), figure(self.theirs), self.value());
        let verdict = if self.is_met() { "" } else { ", **missed**" };
        format!(
            "| {work} | {ours} {unit} | {against}: {theirs} {unit} | {ratio:.2}× | {target}×{verdict} |"
        )
    }
}

#[derive(Default)]
pub struct Report(Vec<Ratio>);

impl Report {
    pub fn add(
        &mut self,
        work: &str,
        ours: f64,
        (against, theirs): (&str, f64),
        unit: &'static str,
        target: f64,
    ) {
        self.0.push(Ratio {
            work: work.to_owned(),
            ours,
            against: against.to_owned(),
            theirs,
            unit,
            target,
        });
    }

    pub fn finish(&self, folder: &Path) -> Result {
        if self.0.is_empty() {
            return Ok(());
        }
        println!("\n## Targets\n");
        header(&["work", "ledgerlake", "against", "ratio", "at most"]);
        self.0.iter().for_each(|ratio| println!("{}", ratio.row()));
        let path = folder.join("performance.svg");
        std::fs::write(&path, chart::draw(&self.0))?;
        println!("\nThe chart is in {}", path.display());
        Ok(())
    }
}

/// Three digits, or all those before the point.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

pub fn header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

pub fn row(name: &str, figures: impl IntoIterator<Item = f64>) {
    println!("| {name} | {} |", figures.into_iter().map(figure).collect::<Vec<_>>().join(" | "));
}
