//! The commands that give and check evidence: `anchor`, `prove`, `check-proof` and `export`.

use std::path::{Path, PathBuf};

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::{
    Anchor, AnchorOptions, AppendableTable, Digest, ErrorKind, ExportOptions, Proof, ProofCheck,
    column_list,
};

use super::report::Period;
use crate::failure::{Failure, Outcome};
use crate::flags::common::{Level, PointArgs};
use crate::flags::trust::{Attest, Known, read, timestamp_of};
use crate::flags::units::count;
use crate::output::columns::{number, texts};
use crate::output::{Output, OutputArgs, say};
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Source {
    /// The table's folder or URL
    table: String,
    #[command(flatten)]
    level: Level,
}

#[derive(clap::Args)]
pub struct Print {
    #[command(flatten)]
    source: Source,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(mut_arg("timestamp", |arg| arg.requires("output")))]
pub struct NewAnchor {
    #[command(flatten)]
    attest: Attest,
    #[command(flatten)]
    print: Print,
}

#[derive(clap::Args)]
pub struct Prove {
    /// Prove that this event is in the ledger of --anchor, or else of a new anchor
    #[arg(long, value_name = "N", required_unless_present_any = ["from", "from_size"])]
    event: Option<u64>,
    /// Prove that --anchor, or else a new anchor, extends this older one
    #[arg(long, value_name = "FILE", conflicts_with = "event")]
    from: Option<PathBuf>,
    /// The same for a witness that has seen this many events; 0 makes its first request
    #[arg(long, value_name = "N", conflicts_with_all = ["event", "from"])]
    from_size: Option<u64>,
    #[command(flatten)]
    print: Print,
}

#[derive(clap::Args)]
#[command(mut_arg("anchors", |arg| arg.help("Your own copy of the proof's anchor, or of the older one; may be repeated")))]
#[command(mut_arg("trusted", |arg| arg.help("A public key, or a file with one, that must have signed the proof's anchor")))]
pub struct CheckProof {
    /// The file with the proof; - is standard input
    proof: PathBuf,
    /// The hash that the event must have [default: the one that the proof names]
    #[arg(long)]
    hash: Option<Digest>,
    #[command(flatten)]
    known: Known,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Args)]
pub struct Export {
    /// The new or empty folder
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    contents: Contents,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    point: PointArgs,
}

/// What an export holds.
#[derive(clap::Args)]
pub struct Contents {
    /// Leave out these columns too, as in 'name,email'; the others still check against the anchor
    #[arg(long, value_name = "COLUMNS")]
    without_columns: Vec<String>,
    /// Keep dropped columns and deleted rows in the files, so that every cell stays provable
    #[arg(long)]
    whole_files: bool,
    #[command(flatten)]
    period: Period,
}

impl Contents {
    pub fn options(&self) -> Outcome<ExportOptions> {
        let withheld = self.without_columns.iter().flat_map(|list| column_list::names(list));
        let options = ExportOptions::new().without_columns(withheld).whole_files(self.whole_files);
        Ok(options.report(self.period.options()?))
    }
}

impl Source {
    async fn open(&self) -> Outcome<AppendableTable> {
        Ok(self.level.reader(&self.table)?.open().await?)
    }

    /// The table, and the newest of the anchors that were given, or else a new one.
    async fn anchored(&self) -> Outcome<(AppendableTable, Anchor)> {
        let table = self.open().await?;
        let given = self.level.trust.known.anchors()?.into_iter().max_by_key(Anchor::last_event);
        let anchor = given.map_or_else(|| table.anchor(), Ok)?;
        // Lines that another tool has added aren't ours to vouch for.
        let is_plain = anchor.to_string().lines().nth(3).is_none_or(str::is_empty);
        let key = self.level.trust.sign_key()?.filter(|_| is_plain);
        Ok((table, key.iter().fold(anchor, Anchor::signed)))
    }
}

pub async fn anchor(
    NewAnchor { attest, print: Print { mut source, output } }: NewAnchor,
) -> Outcome {
    let options = attest.options(&mut source.level.trust.known)?;
    let beside = output.as_deref().filter(|path| *path != Path::new("-")).map(timestamp_of);
    if attest.timestamp.is_some() && beside.is_none() {
        return Err(Failure::Usage(
            "a timestamp goes beside the anchor's file, so give --output FILE".to_owned(),
        ));
    }
    if let Some(kept) = beside.as_ref().filter(|path| path.exists() && attest.timestamp.is_none()) {
        let problem = format!(
            "{} would be left without its anchor; give --timestamp, or another --output",
            kept.display()
        );
        return Err(Failure::Usage(problem));
    }
    let has_token = beside.as_ref().is_some_and(|path| path.exists());
    let token = beside
        .filter(|_| attest.timestamp.is_some())
        .map(|path| Output::of_text(Some(&path)))
        .transpose()?;
    let file = output.as_deref().filter(|path| *path != Path::new("-") && path.is_file());
    let replaced = file.and_then(|path| read::<Anchor>(path).ok());
    let (output, table) = (Output::of_text(output.as_deref())?, source.open().await?);
    // It may be the only evidence that the ledger was cut off or rewritten.
    if let Some(replaced) = &replaced {
        let kept = "note: --output replaces an anchor only with one that extends it";
        table.check_anchor(replaced).await.inspect_err(|_| note(kept))?;
    }
    let anchor = table.anchor_with(options).await?;
    if has_token && replaced.is_some_and(|it| it.to_string() == anchor.to_string()) {
        note(
            "note: the anchor is unchanged, so it keeps its earlier timestamp; give another --output for a second",
        );
        return Ok(());
    }
    token.zip(anchor.timestamp()).map_or(Ok(()), |(file, reply)| file.write_bytes(reply))?;
    output.write_text(&anchor)
}

pub async fn prove(Prove { event, from, from_size, print }: Prove) -> Outcome {
    let output = Output::of_text(print.output.as_deref())?;
    let (table, anchor) = print.source.anchored().await?;
    output.write_text(&match (from, from_size) {
        (Some(older), _) => table.prove_extension(&read(&older)?, &anchor).await?,
        (_, Some(size)) => table.prove_from_size(size, &anchor).await?,
        _ => table.prove_event(event.unwrap_or_default(), &anchor).await?,
    })
}

pub fn check_proof(CheckProof { proof, hash, known, output }: CheckProof) -> Outcome {
    let (output, proof): (_, Proof) = (output.open()?, read(&proof)?);
    let (anchors, its_own) = (known.anchors()?, proof.anchor());
    let trusted =
        known.certificates()?.into_iter().fold(AnchorOptions::new(), AnchorOptions::trust_tsa);
    let trusted = known.witness_keys()?.into_iter().fold(trusted, AnchorOptions::trust_witness);
    let trusted = known.witness_quorum.into_iter().fold(trusted, AnchorOptions::witness_quorum);
    let checked = match proof.check(hash, &anchors, &known.keys()?, &trusted) {
        Err(error) if error.kind() == ErrorKind::BadInput => {
            return Err(Failure::Usage(error.to_string()));
        }
        checked => checked?,
    };
    let ProofCheck { anchored_through: last, event, hash, signer, attestations: attested, .. } =
        checked;
    let claim = match (event.zip(hash), checked.extends_event) {
        (Some((event, hash)), _) => {
            format!("event {event}, with the hash {hash}, is in the anchor through event {last}")
        }
        (_, older) => format!(
            "the anchor through event {last} extends yours, through event {}",
            older.unwrap_or_default()
        ),
    };
    let standing = match &signer {
        Some(key) => format!("is signed by {}", key.name()),
        None if anchors.iter().any(|own| own.agrees_with(its_own)) => {
            "is the same as yours".to_owned()
        }
        None if attested.is_empty() => {
            "came with the proof, and nothing else vouches for it".to_owned()
        }
        None => "came with the proof".to_owned(),
    };
    let row = RecordBatch::try_from_iter([
        ("table_id", texts(&[its_own], |anchor| Some(anchor.table_id()))),
        ("anchored_through", number(last)),
        ("event", number(event)),
        ("hash", texts(&[hash], |&hash| hash)),
        ("extends_event", number(proof.extends_event())),
        ("signer", texts(&[signer], Option::clone)),
    ])?;
    let attested = String::from_iter(attested.iter().map(|it| format!("\n{it}")));
    output.say_or_list(&format!("ok: {claim}\nthat anchor {standing}{attested}"), &row)
}

pub async fn export(Export { output, contents, source, point }: Export) -> Outcome {
    if output.as_os_str() == "-" {
        return Err(Failure::Usage("an export goes to a folder".to_owned()));
    }
    let (table, anchor) = source.anchored().await?;
    let done = table.export_with(point.point(), &anchor, &output, contents.options()?).await?;
    let (rows, segments) = (count(done.rows, "row"), count(done.segments, "segment"));
    say(&format!(
        "exported snapshot {:.12}, {rows} in {segments}, anchored through event {}\n\
         to check it, run check.py in {} with Python, and give it your own --anchor",
        done.snapshot_id,
        anchor.last_event(),
        output.display()
    ))
}
