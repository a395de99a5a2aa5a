//! The tables that `sql`, `bundle` and `reproduce` are given: their names, and opening them.

use std::path::Path;
use std::sync::Arc;

use ledgerlake::datafusion::common::TableReference;
use ledgerlake::{
    Anchor, AppendableTable, PublicKey, SigningKey, SqlSession, TableBuilder, TableDirectory,
    TableFactory, Verify,
};

use super::runner::context;
use crate::failure::{Failure, Outcome};
use crate::flags::common::Level;
use crate::flags::trust::{pin, public_key, read_anchor, sign_key};

pub fn name_and_location(given: &str) -> Outcome<(String, &str)> {
    let is_name =
        |name: &str| !name.is_empty() && !name.contains(['/', '\\']) && !Path::new(given).is_dir();
    if let Some((name, location)) = given.split_once('=').filter(|(name, _)| is_name(name)) {
        return Ok((name.to_owned(), location));
    }
    let name_of = |path: &Path| Some(path.file_name()?.to_str()?.to_owned());
    // The query of a URL is refused later, without being shown.
    let path = match url::Url::parse(given) {
        Ok(url) if given.contains("://") => url.to_file_path().unwrap_or_else(|()| {
            format!("{}{}", url.host_str().unwrap_or_default(), url.path()).into()
        }),
        _ => given.into(),
    };
    match name_of(&path).or_else(|| name_of(&path.canonicalize().ok()?)) {
        Some(name) => Ok((name, given)),
        None => {
            Err(Failure::Usage(format!("{given:?} has no name; give one with --table NAME=TABLE")))
        }
    }
}

#[derive(clap::Args)]
pub struct Tables {
    /// A table to query; NAME defaults to the folder's. May be repeated
    #[arg(long = "table", short, value_name = "[NAME=]TABLE")]
    tables: Vec<String>,
    /// A folder or URL whose tables all go by their names, and in which CREATE TABLE makes one
    #[arg(long, env = "LEDGERLAKE_CATALOG", value_name = "DIR", hide_env_values = true)]
    catalog: Option<String>,
    /// The branch that the tables read and write where a statement names no point
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
}

impl Tables {
    pub async fn session(&self, level: &Level, memory_limit: Option<u64>) -> Outcome<SqlSession> {
        let places: Vec<_> =
            self.tables.iter().map(|given| name_and_location(given)).collect::<Outcome<_>>()?;
        let names = Vec::from_iter(places.iter().map(|it| it.0.clone()));
        let (context, storage, verify) =
            (context(memory_limit)?, level.storage.clone(), level.verify);
        let keys = Keys::of(level, &names, None)?;
        let others = move |table| keys.apply(storage.apply(table).verification(verify));
        // An empty variable is one that isn't set.
        let catalog = self.catalog.as_deref().filter(|place| !place.is_empty());
        let catalog = catalog.map(|place| others(AppendableTable::builder(place)));
        let factory = Arc::new(TableFactory::default().with_options(move |_, table| others(table)));
        context
            .state_ref()
            .write()
            .table_factories_mut()
            .insert(TableFactory::FILE_TYPE.into(), factory);
        for (name, table) in names.iter().zip(open_all(level, &places, Vec::new()).await?) {
            let provider = table.on_branch(&self.branch).provider()?;
            // SQL reads `FROM Trades` as `trades`, and `FROM "Trades"` as it stands.
            let mut spellings = vec![name.to_ascii_lowercase(), name.clone()];
            spellings.dedup();
            for spelling in spellings.into_iter().map(TableReference::bare) {
                if context.table_exist(spelling.clone())? {
                    return Err(Failure::Usage(format!(
                        "two tables are called {spelling}; name one with --table NAME=TABLE"
                    )));
                }
                context.register_table(spelling, provider.clone())?;
            }
        }
        let session = SqlSession::new(context);
        Ok(match catalog {
            Some(place) => session
                .with_catalog(TableDirectory::open_or_new(place).await?.on_branch(&self.branch))?,
            None => session,
        })
    }
}

/// The keys for one table. Each is given as `[NAME=]KEY`, and without a name is for all.
struct Keys(Vec<PublicKey>, Option<SigningKey>);

impl Keys {
    /// `table` is a position in `names`, or `None` for any other.
    fn of(level: &Level, names: &[String], table: Option<usize>) -> Outcome<Self> {
        let is_own = |(owner, _): &(Option<usize>, &Path)| owner.is_none() || *owner == table;
        let trusted = level.trust.known.trusted.iter().map(|given| owner_of(given.as_ref(), names));
        let trusted = trusted.filter(is_own).map(|(_, key)| public_key(&key.to_string_lossy()));
        let signing = Vec::from_iter(
            level.trust.sign_key.iter().map(|it| owner_of(it, names)).filter(is_own),
        );
        let is_named = signing.iter().any(|it| it.0.is_some());
        let signing = signing.into_iter().filter(|it| it.0.is_some() == is_named).map(|it| it.1);
        Ok(Self(trusted.collect::<Outcome<_>>()?, sign_key(signing)?))
    }

    fn apply(&self, table: TableBuilder) -> TableBuilder {
        let table = self.0.iter().cloned().fold(table, TableBuilder::trust_key);
        self.1.iter().cloned().fold(table, TableBuilder::sign_key)
    }
}

/// Opens the tables, each given by its name and location. An anchor or a pin is `[NAME=]FILE`.
/// Among several tables, an anchor without a name is for the one that has its id.
/// `recorded` are further anchors, one for each table in order.
pub async fn open_all(
    level: &Level,
    tables: &[(String, &str)],
    recorded: Vec<Anchor>,
) -> Outcome<Vec<AppendableTable>> {
    let (known, names) = (&level.trust.known, Vec::from_iter(tables.iter().map(|it| it.0.clone())));
    if tables.is_empty() && (!known.anchors.is_empty() || known.has_attesters()) {
        return Err(Failure::Usage("--anchor is for a table given with --table".to_owned()));
    }
    let owner_of = |given| {
        let (owner, path) = owner_of(given, &names);
        (owner.or((tables.len() == 1).then_some(0)), path)
    };
    let (mut anchors, mut pins, mut ids): (Vec<_>, _, Vec<_>) =
        ((0..).zip(recorded).collect(), Vec::new(), Vec::new());
    for (owner, path) in known.anchors.iter().map(|given| owner_of(given)) {
        let anchor = read_anchor(path)?;
        for (_, location) in tables.iter().skip(ids.len()).filter(|_| owner.is_none()) {
            let table = level.storage.builder(location).verification(Verify::OnRead).open().await?;
            ids.push(table.anchor()?.table_id());
        }
        let has_id = (0..ids.len()).filter(|&at| ids[at] == anchor.table_id());
        let owners = owner.map_or_else(|| Vec::from_iter(has_id), |at| vec![at]);
        // Without any, the first table says that it is another's.
        anchors.extend(
            owners.iter().chain(owners.is_empty().then_some(&0)).map(|&at| (at, anchor.clone())),
        );
    }
    for (owner, path) in level.trust.pins.iter().map(|given| owner_of(given)) {
        let unclear = || Failure::Usage("say whose pin it is, with --pin NAME=FILE".to_owned());
        pins.push((owner.ok_or_else(unclear)?, path));
    }
    let mut opened = Vec::new();
    for (at, (_, location)) in tables.iter().enumerate() {
        let builder = level.storage.builder(location).verification(level.verify);
        let own = anchors.iter().filter(|(owner, _)| *owner == at);
        let builder = own.fold(builder, |builder, (_, anchor)| builder.anchor(anchor.clone()));
        let own = pins.iter().filter(|(owner, _)| *owner == at).map(|(_, path)| *path);
        let builder = Keys::of(level, &names, Some(at))?.apply(pin(builder, own)?);
        opened.push(known.apply_attesters(builder)?.open().await?);
    }
    Ok(opened)
}

/// The position of the table that `NAME=` stands for, if that starts what was given, and the rest.
pub fn owner_of<'a>(given: &'a Path, names: &[String]) -> (Option<usize>, &'a Path) {
    let named = given.to_str().and_then(|given| given.split_once('=')).and_then(|(name, file)| {
        let alike = || names.iter().position(|table| table.eq_ignore_ascii_case(name));
        Some((names.iter().position(|table| table == name).or_else(alike)?, Path::new(file)))
    });
    named.map_or((None, given), |(at, file)| (Some(at), file))
}
