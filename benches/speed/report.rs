//! Gathers the ratios that have targets, and prints them.

/// Our figure beside another's, in one unit.
struct Ratio {
    work: String,
    ours: f64,
    against: String,
    theirs: f64,
    unit: &'static str,
    /// The most that `ours / theirs` should be.
    target: f64,
}

impl Ratio {
    fn row(&self) -> String {
        let Self { work, against, unit, target, .. } = self;
        let (ours, theirs, ratio) =
            (figure(self.ours), figure(self.theirs), self.ours / self.theirs);
        let verdict = if ratio <= *target { "" } else { ", **missed**" };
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

    pub fn print(&self) {
        if !self.0.is_empty() {
            println!("\n## Targets\n");
            header(&["work", "ledgerlake", "against", "ratio", "at most"]);
            self.0.iter().for_each(|ratio| println!("{}", ratio.row()));
        }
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
