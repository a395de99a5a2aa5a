//! The commands `bundle` and `check-bundle`.

use std::path::PathBuf;

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::datafusion::common::{ScalarValue, TableReference};
use ledgerlake::{BundleCheck, BundleOptions, BundleTrust, Receipt, SqlSession, Verified};

use super::parameter;
use super::receipt::Memory;
use super::runner::context;
use super::script::read_script;
use super::tables::{Tables, owner_of};
use crate::commands::evidence::Contents;
use crate::commands::verify::{evidence_in_words, report_damage};
use crate::failure::{Failure, Outcome};
use crate::flags::common::Level;
use crate::flags::trust::{Attest, Known, public_key, read, read_anchor};
use crate::flags::units::count;
use crate::output::columns::{numbers, text_lists, texts};
use crate::output::{Format, OutputArgs, format_parser, say};

#[derive(clap::Args)]
pub struct Bundle {
    #[command(flatten)]
    tables: Tables,
    /// The query [default: what standard input holds]
    query: Option<String>,
    /// Read the query from this file
    #[arg(short, long, value_name = "FILE", conflicts_with = "query")]
    file: Option<PathBuf>,
    /// The new or empty folder
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The format of the result's file
    #[arg(long, value_parser = format_parser(false), default_value = "csv")]
    format: Format,
    /// Write CSV with text exactly as it is stored
    #[arg(long)]
    no_escape_formulas: bool,
    /// A value for $NAME, as for sql; may be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter::parse)]
    params: Vec<(String, ScalarValue)>,
    /// Give the snapshots that it read this tag, so that they outlive `expire`
    #[arg(long, value_name = "NAME")]
    pub tag_inputs: Option<String>,
    #[command(flatten)]
    contents: Contents,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    attest: Attest,
    #[command(flatten)]
    level: Level,
}

#[derive(clap::Args)]
#[command(mut_arg("anchors", |arg| arg.value_name("[NAME=]FILE").help("Your own copy of a table's anchor, or an older one; may be repeated")))]
#[command(mut_arg("trusted", |arg| arg.value_name("[NAME=]KEY").help("A public key, or a file with one, for that table or else for all; may be repeated")))]
pub struct CheckBundle {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Fail if any cell is only vouched for by the exporter, or the query ran with unusual settings
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    known: Known,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn bundle(mut args: Bundle) -> Outcome {
    let anchor = args.attest.options(&mut args.level.trust.known)?;
    let session = args.tables.session(&args.level, args.memory.memory_limit).await?;
    let script = read_script(args.query, args.file).await?;
    let [query] = session.split(&script)?[..] else {
        return Err(Failure::Usage("a bundle is of one query".to_owned()));
    };
    let options = BundleOptions::new().format(args.format.of_rows().name()).anchor(anchor);
    let options =
        options.escape_formulas(!args.no_escape_formulas).export(args.contents.options()?);
    let options = args.tag_inputs.iter().fold(options, BundleOptions::tag_inputs);
    let receipt =
        session.bundle(query, parameter::values(&args.params), &args.output, options).await?;
    let (rows, tables) = (count(receipt.rows, "row"), count(receipt.tables.len() as u64, "table"));
    let folder = args.output.display();
    say(&format!(
        "wrote {folder}: {rows} from {tables}, with their evidence\nstart with {folder}/report.html, and check it with check-bundle"
    ))
}

pub async fn check(CheckBundle { folder, strict, memory, known, output }: CheckBundle) -> Outcome {
    let output = output.open()?;
    // The library says what is wrong with it.
    let named =
        read::<Receipt>(&folder.join("receipt.json")).map(|it| it.tables).unwrap_or_default();
    let names = Vec::from_iter(
        named.iter().map(|it| TableReference::parse_str(&it.name).table().to_owned()),
    );
    let mut trust =
        known.certificates()?.into_iter().fold(BundleTrust::new(), BundleTrust::trust_tsa);
    trust = known.witness_keys()?.into_iter().fold(trust, BundleTrust::trust_witness);
    trust = known.witness_quorum.into_iter().fold(trust, BundleTrust::witness_quorum);
    for (owner, file) in known.anchors.iter().map(|given| owner_of(given, &names)) {
        trust = match owner {
            Some(at) => trust.anchor_of(&names[at], read_anchor(file)?),
            None => trust.anchor(read_anchor(file)?),
        };
    }
    let mut trusted = Vec::new();
    for (owner, key) in known.trusted.iter().map(|given| owner_of(given.as_ref(), &names)) {
        let key = public_key(&key.to_string_lossy())?;
        trusted.extend(owner.map_or(&names[..], |at| &names[at..=at]));
        trust = match owner {
            Some(at) => trust.trust_key_of(&names[at], key),
            None => trust.trust_key(key),
        };
    }
    let sound =
        match SqlSession::new(context(memory.memory_limit)?).check_bundle(&folder, trust).await {
            Ok(sound) => sound,
            Err(error) => return report_damage(error, output),
        };
    let is_vouched = |it: &Verified| {
        it.export
            .as_ref()
            .is_some_and(|it| !it.vouched_columns.is_empty() || it.rows_erased_later > 0)
    };
    if let Some((name, _)) = sound.exports.iter().find(|it| strict && is_vouched(&it.1)) {
        let problem = format!("the export of {name} has cells that only its exporter vouches for");
        return Err(Failure::Unproven(problem));
    }
    if let Some(setting) = sound.receipt.unusual_settings().first().filter(|_| strict) {
        return Err(Failure::Unproven(format!(
            "the query ran with {setting}, which isn't the default"
        )));
    }
    output.say_or_list(&in_words(&sound, &trusted), &as_rows(&sound)?)
}

fn in_words(sound: &BundleCheck, trusted: &[&String]) -> String {
    let (result, rows) = (&sound.result, count(sound.receipt.rows, "row"));
    let mut lines = vec![format!("ok: {result} is the result of query.sql, {rows}, bit for bit")];
    lines.extend(sound.conditions.iter().map(|it| format!("  {it}")));
    for (name, export) in &sound.exports {
        lines.push(format!("{name}:"));
        lines.extend(
            evidence_in_words(export, trusted.contains(&name))
                .iter()
                .map(|line| format!("  {line}")),
        );
    }
    lines.extend(
        sound
            .other_files
            .iter()
            .map(|name| format!("not checked, and no part of the bundle: {name}")),
    );
    lines.push(
        "not evidence: report.html and check.py, which the maker could have edited".to_owned(),
    );
    lines.join("\n")
}

fn as_rows(sound: &BundleCheck) -> Outcome<RecordBatch> {
    let all = &sound.exports;
    Ok(RecordBatch::try_from_iter([
        ("table", texts(all, |it| Some(it.0.clone()))),
        ("snapshot_id", texts(all, |it| Some(it.1.export.as_ref()?.snapshot_id))),
        ("rows", numbers(all, |it| Some(it.1.export.as_ref()?.rows))),
        ("events", numbers(all, |it| Some(it.1.events))),
        ("anchored_through", numbers(all, |it| it.1.anchored_through)),
        ("attested_through", numbers(all, |it| Some(it.1.attestations.last()?.last_event))),
        ("signed_events", numbers(all, |it| Some(it.1.signed_events))),
        (
            "vouched_columns",
            text_lists(all.iter().map(|it| Some(&it.1.export.as_ref()?.vouched_columns))),
        ),
    ])?)
}
