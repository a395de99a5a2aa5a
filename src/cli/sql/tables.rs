//! The tables that `sql` and `reproduce` are given: their names, and opening them.

use std::path::Path;

use ledgerlake::{Anchor, AppendableTable};

use crate::failure::{Failure, Outcome};
use crate::flags::common::Level;
use crate::flags::trust::{pin, read};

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

/// Opens the tables, each given by its name and location. An anchor or a pin is `[NAME=]FILE`.
/// Among several tables, an anchor without a name is for the one that has its id.
/// `recorded` are further anchors, one for each table in order.
pub async fn open_all(
    level: &Level,
    tables: &[(String, &str)],
    recorded: Vec<Anchor>,
) -> Outcome<Vec<AppendableTable>> {
    let (mut anchors, mut pins): (Vec<_>, _) =
        ((0..).map(Some).zip(recorded).collect(), Vec::new());
    for (owner, path) in level.trust.known.anchors.iter().map(|given| owner_of(given, tables)) {
        anchors.push((owner, read::<Anchor>(path)?));
    }
    for (owner, path) in level.trust.pins.iter().map(|given| owner_of(given, tables)) {
        let unclear = || Failure::Usage("say whose pin it is, with --pin NAME=FILE".to_owned());
        pins.push((owner.ok_or_else(unclear)?, path));
    }
    let mut opened = Vec::new();
    for (at, (_, location)) in tables.iter().enumerate() {
        let builder = level.storage.builder(location).verification(level.verify);
        let own = anchors.iter().filter(|(owner, _)| *owner == Some(at));
        let builder = own.fold(builder, |builder, (_, anchor)| builder.anchor(anchor.clone()));
        let own = pins.iter().filter(|(owner, _)| *owner == at).map(|(_, path)| *path);
        opened.push(level.trust.apply_keys(pin(builder, own)?)?.open().await?);
    }
    for (_, anchor) in anchors.iter().filter(|(owner, _)| owner.is_none()) {
        let has_id = |table: &&AppendableTable| {
            table.anchor().is_ok_and(|own| own.table_id() == anchor.table_id())
        };
        let mut meant: Vec<_> = opened.iter().filter(has_id).collect();
        if meant.is_empty() {
            // The first table then says that it is another's.
            let unused = || Failure::Usage("--anchor is for a table given with --table".to_owned());
            meant.push(opened.first().ok_or_else(unused)?);
        }
        for table in meant {
            table.check_anchor(anchor).await?;
        }
    }
    Ok(opened)
}

/// The position of the table that a file is for, if that is said or there is only one.
fn owner_of<'a>(given: &'a Path, tables: &[(String, &str)]) -> (Option<usize>, &'a Path) {
    let named = given.to_str().and_then(|given| given.split_once('=')).and_then(|(name, file)| {
        let alike = || tables.iter().position(|(table, _)| table.eq_ignore_ascii_case(name));
        Some((tables.iter().position(|(table, _)| table == name).or_else(alike)?, Path::new(file)))
    });
    named.map_or(((tables.len() == 1).then_some(0), given), |(at, file)| (Some(at), file))
}
