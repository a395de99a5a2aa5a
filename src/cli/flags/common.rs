//! The flags that several commands share.

use std::time::Duration;

use clap::builder::FalseyValueParser;
use ledgerlake::{Point, TableBuilder, Verify, column_list};

use super::storage::Storage;
use super::trust::Trust;
use super::units::parse_age;
use crate::failure::Outcome;
use crate::output::OutputArgs;

pub fn examples(commands: &[&str]) -> String {
    let heading = if commands.len() == 1 { "Example:" } else { "Examples:" };
    commands
        .iter()
        .fold(heading.to_owned(), |text, command| format!("{text}\n  ledgerlake {command}"))
}

#[derive(clap::Args)]
pub struct Level {
    /// How much to check before the first row: full or on-read
    #[arg(long, env = "LEDGERLAKE_VERIFY", value_name = "LEVEL", default_value_t)]
    pub verify: Verify,
    /// Read what erasures have left of the past: erased cells are null, and erased rows are absent
    #[arg(long, env = "LEDGERLAKE_WITHOUT_ERASED", value_parser = FalseyValueParser::new())]
    pub without_erased: bool,
    #[command(flatten)]
    pub storage: Storage,
    #[command(flatten)]
    pub trust: Trust,
}

impl Level {
    pub fn reader(&self, table: &str) -> Outcome<TableBuilder> {
        self.trust.apply(
            self.storage
                .builder(table)
                .verification(self.verify)
                .without_erased(self.without_erased),
        )
    }
}

#[derive(clap::Args)]
pub struct Inspect {
    /// The table's folder or URL
    pub table: String,
    #[command(flatten)]
    pub level: Level,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(clap::Args)]
pub struct InspectPoint {
    #[command(flatten)]
    pub inspect: Inspect,
    #[command(flatten)]
    pub point: PointArgs,
}

#[derive(clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Point")]
pub struct PointArgs {
    /// The state just after this event
    #[arg(long, value_name = "N")]
    event: Option<u64>,
    /// What was current on main at this time; UTC unless it has a zone
    #[arg(long, value_name = "TIME", value_parser = Point::at)]
    at: Option<Point>,
    /// The snapshot with this id, or this prefix of 8 digits or more
    #[arg(long, value_name = "ID")]
    snapshot: Option<String>,
    /// The snapshot with this tag
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,
    /// The head of this branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl PointArgs {
    pub fn point(self) -> Point {
        let given = [
            self.event.map(Point::Event),
            self.at,
            self.snapshot.map(Point::Snapshot),
            self.tag.map(Point::Tag),
            self.branch.map(Point::Branch),
        ];
        given.into_iter().flatten().next().unwrap_or_default()
    }
}

/// What every command that commits takes.
#[derive(clap::Args)]
pub struct Write {
    /// The table's folder or URL
    pub table: String,
    /// A message to keep in the event
    #[arg(short, long)]
    message: Option<String>,
    /// An author to name in the event
    #[arg(long, env = "LEDGERLAKE_AUTHOR", hide_env_values = true)]
    author: Option<String>,
    /// A key and value to keep in the event; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    metadata: Vec<(String, String)>,
    /// Accepted for scripts that pass it to every command; writers check what they read
    #[arg(long, hide = true)]
    verify: Option<Verify>,
    #[command(flatten)]
    pub storage: Storage,
    #[command(flatten)]
    pub trust: Trust,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl Write {
    pub fn builder(&self) -> Outcome<TableBuilder> {
        let mut builder =
            self.storage.builder(&self.table).verification(self.verify.unwrap_or(Verify::OnRead));
        if let Some(message) = &self.message {
            builder = builder.message(message);
        }
        // An empty variable is one that isn't set.
        if let Some(author) = self.author.as_ref().filter(|author| !author.is_empty()) {
            builder = builder.author(author);
        }
        let noted = |builder: TableBuilder, (key, value): &(_, _)| builder.metadata(key, value);
        self.trust.apply(self.metadata.iter().fold(builder, noted))
    }
}

pub fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// What is fixed when a table is made.
#[derive(clap::Args)]
#[command(next_help_heading = "When the table is made")]
pub struct Settings {
    /// The columns whose least and greatest values let filters skip segments, as in 'id,"a,b"', or `none` [default: the first 32]
    #[arg(long, value_name = "COLUMNS")]
    bounds: Option<Vec<String>>,
    /// The columns whose values no two rows may share, as in 'id' or 'day,id'
    #[arg(long, value_name = "COLUMNS")]
    primary_key: Option<Vec<String>>,
    /// The columns that may have to be erased, as in 'name,email', or `all`; their other cells then stay provable
    #[arg(long, value_name = "COLUMNS")]
    personal: Option<Vec<String>>,
    /// Refuse deletes, updates, overwrites, reverts, rollbacks and dropping columns, for good
    #[arg(long)]
    append_only: bool,
    /// Never reclaim a state until it has been out of date this long, such as 90d
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    min_retention: Option<Duration>,
    /// A property of the table, such as cluster_by=day; give it once for each
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    property: Vec<(String, String)>,
}

impl Settings {
    pub fn apply(&self, builder: TableBuilder) -> TableBuilder {
        let builder = builder
            .append_only(self.append_only)
            .min_retention(self.min_retention.unwrap_or_default());
        let builder =
            self.property.iter().fold(builder, |to, (name, value)| to.property(name, value));
        let key = self.primary_key.iter().map(|lists| column_list::names(&lists.join(",")));
        let builder = key.fold(builder, TableBuilder::primary_key);
        let builder = match self.personal.as_ref().map(|lists| lists.join(",")) {
            None => builder,
            Some(list) if list == "all" => builder.property("personal", list),
            Some(list) => builder.personal(column_list::names(&list)),
        };
        match self.bounds.as_deref() {
            None => builder,
            Some(lists) => builder.bounds(column_list::names(&lists.join(","))),
        }
    }
}
