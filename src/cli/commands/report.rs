//! The `report` command.

use std::path::{Path, PathBuf};

use ledgerlake::ReportOptions;

use crate::failure::Outcome;
use crate::flags::common::Level;
use crate::flags::trust::read_anchor;
use crate::output::Output;
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Period {
    /// Report what came after this tag or this anchor's file, or from this time on [default: all]
    #[arg(long, value_name = "TAG|TIME|ANCHOR")]
    since: Option<String>,
    /// Report what came through this tag, or before this time
    #[arg(long, value_name = "TAG|TIME")]
    until: Option<String>,
}

#[derive(clap::Args)]
pub struct Report {
    /// The table's folder or URL
    table: String,
    /// Write the page to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// As for verify
    #[arg(long)]
    export: bool,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    level: Level,
}

impl Period {
    fn anchor(&self) -> Option<&Path> {
        self.since.as_ref().map(Path::new).filter(|path| path.is_file())
    }

    pub fn options(&self) -> Outcome<ReportOptions> {
        let options = self.until.iter().fold(ReportOptions::new(), ReportOptions::until);
        Ok(match self.anchor() {
            Some(path) => options.since_anchor(read_anchor(path)?),
            None => self.since.iter().fold(options, ReportOptions::since),
        })
    }
}

pub async fn run(Report { table, output, export, period, level }: Report) -> Outcome {
    let (page, known) = (Output::of_text(output.as_deref())?, &level.trust.known);
    let anchors = known.anchors.iter().chain(&level.trust.pins).map(PathBuf::as_path);
    let anchors = anchors.chain(period.anchor()).map(|path| ("--anchor", path));
    let files = anchors.chain(known.authorities.iter().map(|path| ("--trust-tsa", &**path)));
    let flags = files.flat_map(|(flag, path)| [flag.to_owned(), path.display().to_string()]);
    let options = period.options()?.flags(flags.collect());
    let made = level.reader(&table)?.expect_export(export).report(options).await?;
    let written = page.write_text(&made.html);
    let sound = made.verdict.inspect_err(|_| {
        written.iter().for_each(|()| note("note: the report is written, and leads with this"));
    })?;
    sound.attestations.iter().for_each(|it| note(&it.to_string()));
    written
}
