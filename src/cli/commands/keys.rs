//! The commands for signed tables: `keygen` and `key`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use ledgerlake::arrow::array::RecordBatch;
use ledgerlake::{PublicKey, SigningKey};

use super::inspect::list;
use crate::failure::{Failure, Outcome};
use crate::flags::common::{Inspect, Write, examples};
use crate::flags::trust::public_key;
use crate::output::columns::texts;
use crate::output::commits::report;
use crate::output::say;
use crate::terminal::stderr::note;

#[derive(clap::Args)]
pub struct Keygen {
    /// The new file for the private key; the public one goes to FILE.pub
    #[arg(required_unless_present = "output")]
    file: Option<PathBuf>,
    /// The same as FILE
    #[arg(short, long, value_name = "FILE", conflicts_with = "file")]
    output: Option<PathBuf>,
    /// The name that its signatures carry [default: the file's]
    #[arg(long)]
    name: Option<String>,
}

#[derive(clap::Args)]
pub struct Keys {
    #[command(flatten)]
    write: Write,
    /// Public keys, or files with one each
    #[arg(required = true, value_name = "KEY")]
    keys: Vec<String>,
}

#[derive(Subcommand)]
pub enum Key {
    /// Let these keys write too; a table that wasn't signed is from then on
    #[command(after_help = examples(&["key add trades backfill.key.pub --sign-key ops.key"]))]
    Add(Keys),
    /// Stop these keys from writing; what they have signed stands
    #[command(after_help = examples(&["key remove trades backfill.key.pub --sign-key ops.key"]))]
    Remove(Keys),
    /// Let only these keys write
    #[command(after_help = examples(&["key set trades next.key.pub --sign-key ops.key"]))]
    Set(Keys),
    /// List the keys that may write
    #[command(after_help = examples(&["key list trades"]))]
    List(Inspect),
}

pub fn keygen(Keygen { file, output, name }: Keygen) -> Outcome {
    let private = file.or(output).filter(|path| path != Path::new("-"));
    let private = private.ok_or(Failure::Usage("a private key goes to a file".to_owned()))?;
    let (key, public) = (
        SigningKey::generate_into(&private, name.as_deref())?,
        private.with_added_extension("pub"),
    );
    note(&format!("note: keep {} secret, and hand out {}", private.display(), public.display()));
    say(&key.public_key().to_string())
}

pub async fn key(command: Key) -> Outcome {
    match command {
        Key::Add(args) => change(args, |now, given| Ok([now, given].concat())).await,
        Key::Set(args) => change(args, |_, given| Ok(given)).await,
        Key::Remove(args) => change(args, without).await,
        Key::List(args) => list(args, async |table| as_rows(&table.keys())).await,
    }
}

fn without(mut now: Vec<PublicKey>, given: Vec<PublicKey>) -> Outcome<Vec<PublicKey>> {
    if let Some(stranger) = given.iter().find(|key| !now.contains(key)) {
        return Err(Failure::Other(format!("the table doesn't list the key {stranger}")));
    }
    now.retain(|key| !given.contains(key));
    Ok(now)
}

async fn change(
    Keys { write, keys }: Keys,
    edit: fn(Vec<PublicKey>, Vec<PublicKey>) -> Outcome<Vec<PublicKey>>,
) -> Outcome {
    let output = write.output.open()?;
    let given = keys.iter().map(|key| public_key(key)).collect::<Outcome<_>>()?;
    let table = write.builder()?.open().await?;
    let mut keys = Vec::new();
    for key in edit(table.keys(), given)? {
        keys.extend((!keys.contains(&key)).then_some(key));
    }
    if keys == table.keys() {
        return report(output, &[], "the table has those keys already");
    }
    let event = table.set_keys(keys).await?;
    let words =
        format!("event {}: the keys that may write are {}", event.event, names(&event.keys));
    report(output, &[event], &words)
}

pub fn names(keys: &[PublicKey]) -> String {
    keys.iter().map(PublicKey::name).collect::<Vec<_>>().join(", ")
}

fn as_rows(keys: &[PublicKey]) -> ledgerlake::Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([
        ("name", texts(keys, |key| Some(key.name().to_owned()))),
        ("key", texts(keys, |key| Some(key.clone()))),
    ])?)
}
