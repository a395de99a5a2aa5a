//! The commands that give and check evidence: `anchor`, `prove`, `check-proof` and `export`.

use std::path::{Path, PathBuf};

use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::{Anchor, AppendableTable, Digest, ExportOptions, Proof, column_list};

use crate::failure::{Failure, Outcome};
use crate::flags::common::{Level, PointArgs};
use crate::flags::trust::{Known, read};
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
pub struct Prove {
    /// Prove that this event is in the ledger of --anchor, or else of a new anchor
    #[arg(long, value_name = "N", required_unless_present = "from")]
    event: Option<u64>,
    /// Prove that --anchor, or else a new anchor, extends this older one
    #[arg(long, value_name = "FILE", conflicts_with = "event")]
    from: Option<PathBuf>,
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
    /// Leave out these columns too, as in 'name,email'; the others still check against the anchor
    #[arg(long, value_name = "COLUMNS")]
    without_columns: Vec<String>,
    /// Keep dropped columns and deleted rows in the files, so that every cell stays provable
    #[arg(long)]
    whole_files: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    point: PointArgs,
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

pub async fn anchor(Print { source, output }: Print) -> Outcome {
    let file = output.as_deref().filter(|path| *path != Path::new("-") && path.is_file());
    let replaced = file.and_then(|path| read::<Anchor>(path).ok());
    let (output, table) = (Output::of_text(output.as_deref())?, source.open().await?);
    // It may be the only evidence that the ledger was cut off or rewritten.
    if let Some(replaced) = replaced {
        let kept = "note: --output replaces an anchor only with one that extends it";
        table.check_anchor(&replaced).await.inspect_err(|_| note(kept))?;
    }
    output.write_text(&table.anchor()?)
}

pub async fn prove(Prove { event, from, print }: Prove) -> Outcome {
    let output = Output::of_text(print.output.as_deref())?;
    let (table, anchor) = print.source.anchored().await?;
    output.write_text(&match from {
        Some(older) => table.prove_extension(&read(&older)?, &anchor).await?,
        None => table.prove_event(event.unwrap_or_default(), &anchor).await?,
    })
}

pub fn check_proof(CheckProof { proof, hash, known, output }: CheckProof) -> Outcome {
    let (output, proof): (_, Proof) = (output.open()?, read(&proof)?);
    let (anchors, keys, its_own) = (known.anchors()?, known.keys()?, proof.anchor());
    let usage = |words: &str| Err(Failure::Usage(words.to_owned()));
    let (same, others): (Vec<_>, Vec<_>) = anchors.iter().partition(|own| own.agrees_with(its_own));
    let last = its_own.last_event();
    let (claim, event) = match (proof.extends_event(), hash.or(proof.event_hash())) {
        (Some(_), Some(_)) => return usage("this proof is about anchors, and takes no --hash"),
        (Some(older), None) if others.is_empty() && (older < last || same.is_empty()) => {
            return usage("give the older anchor, with --anchor");
        }
        (Some(older), None) => {
            let olders = others.iter().chain(same.iter().filter(|_| older == last));
            olders.into_iter().try_for_each(|older| proof.check_extends(older))?;
            (format!("the anchor through event {last} extends yours, through event {older}"), None)
        }
        (None, None) => return usage("this proof doesn't name the event's hash; give --hash"),
        (None, Some(_)) if anchors.is_empty() && keys.is_empty() => {
            return usage(
                "anyone can prove against an anchor of their own; give --anchor or --trust-key",
            );
        }
        (None, Some(hash)) => {
            others.iter().try_for_each(|own| proof.check_leads_to(own))?;
            let event = proof.check_event(hash)?;
            let claim = format!(
                "event {event}, with the hash {hash}, is in the anchor through event {last}"
            );
            (claim, Some((event, hash)))
        }
    };
    let signer = (!keys.is_empty()).then(|| its_own.check_signed(&keys)).transpose()?;
    let standing = match signer {
        Some(key) => format!("is signed by {}", key.name()),
        None if same.is_empty() => {
            "came with the proof, and nothing else vouches for it".to_owned()
        }
        None => "is the same as yours".to_owned(),
    };
    let row = RecordBatch::try_from_iter([
        ("table_id", texts(&[its_own], |anchor| Some(anchor.table_id()))),
        ("anchored_through", number(last)),
        ("event", number(event.map(|(event, _)| event))),
        ("hash", texts(&[event], |event| event.map(|(_, hash)| hash))),
        ("extends_event", number(proof.extends_event())),
        ("signer", texts(&[signer], |signer| signer.cloned())),
    ])?;
    output.say_or_list(&format!("ok: {claim}\nthat anchor {standing}"), &row)
}

pub async fn export(
    Export { output, without_columns, whole_files, source, point }: Export,
) -> Outcome {
    if output.as_os_str() == "-" {
        return Err(Failure::Usage("an export goes to a folder".to_owned()));
    }
    let (table, anchor) = source.anchored().await?;
    let withheld = without_columns.iter().flat_map(|list| column_list::names(list));
    let options = ExportOptions::new().without_columns(withheld).whole_files(whole_files);
    let done = table.export_with(point.point(), &anchor, &output, options).await?;
    let (rows, segments) = (count(done.rows, "row"), count(done.segments, "segment"));
    say(&format!(
        "exported snapshot {:.12}, {rows} in {segments}, anchored through event {}\n\
         to check it, run check.py in {} with Python, and give it your own --anchor",
        done.snapshot_id,
        anchor.last_event(),
        output.display()
    ))
}
