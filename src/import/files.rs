//! Finds the files that the user's paths stand for.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ledgerlake_core::event::MAX_INPUTS;
use percent_encoding::percent_decode_str;
use walkdir::{DirEntry, WalkDir};

use super::format::extension;
use super::input::{Input, PathColumn};
use super::{FileFormat, ImportOptions};
use crate::error::{Error, Result};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// In the order given, and within a folder in the order of their paths.
pub fn inputs(paths: &[PathBuf], options: &ImportOptions) -> Result<Vec<Input>> {
    let (mut inputs, mut warned) = (Vec::new(), None);
    if paths.iter().filter(|path| *path == Path::new("-")).count() > 1 {
        return Err(Error::bad_input("standard input can be read only once"));
    }
    for path in paths {
        let is_folder = path != Path::new("-") && path.is_dir();
        let files = if is_folder { files_in(path, options)? } else { vec![path.clone()] };
        if inputs.len() + files.len() > MAX_INPUTS {
            return Err(too_many());
        }
        // A shell's `*.parquet` takes the dead files too, but a list of the live ones is sound.
        if !is_folder && warned != Some(path.parent()) {
            warned = Some(path.parent());
            if let Some(table) =
                path.canonicalize().ok().and_then(|file| table_around(file.parent()?))
            {
                tracing::warn!(
                    "{} lies in {}, whose files may hold deleted rows",
                    path.display(),
                    table.0
                );
            }
        }
        let given = path.file_name().map_or(&**path, Path::new);
        // The folders just above say as much about the rows as those below.
        let above = path
            .ancestors()
            .skip(1)
            .map_while(|folder| folder.file_name().filter(|name| is_pair(name)));
        let root = above.fold(given.to_owned(), |below, name| Path::new(name).join(below));
        for file in files {
            let name = root.iter().chain(file.strip_prefix(path).unwrap_or(&file));
            let name: Vec<_> =
                name.filter(|part| *part != ".").map(OsStr::to_string_lossy).collect();
            let folders = name.iter().rev().skip(1).rev().filter(|_| !options.no_path_columns);
            let columns =
                folders.filter_map(|folder| path_column(folder)).collect::<Result<Vec<_>>>();
            let columns = columns.map_err(|error| error.within(file.display()))?;
            let mut keys = HashSet::new();
            if let Some((key, _)) = columns.iter().find(|(key, _)| !keys.insert(key.to_lowercase()))
            {
                return Err(Error::bad_input(format!("its path gives {key:?} twice"))
                    .within(file.display()));
            }
            let input = Input::open(&file, name.join("/"), columns, is_folder, options)?;
            // Spark leaves empty parts in a folder. By itself, an empty file is a failed export.
            if input.format.is_none() && !is_folder {
                return Err(Error::bad_input(format!("{input} is empty")));
            }
            inputs.push(input);
        }
    }
    if inputs.is_empty() {
        Err(Error::bad_input("there are no files to append"))
    } else {
        Ok(inputs)
    }
}

fn too_many() -> Error {
    Error::bad_input(format!("an append takes up to {MAX_INPUTS} files; make several"))
}

fn is_pair(name: &OsStr) -> bool {
    name.as_encoded_bytes().iter().skip(1).any(|&byte| byte == b'=')
}

fn path_column(folder: &str) -> Option<Result<PathColumn>> {
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    let decoded = |text| match percent_decode_str(text).decode_utf8() {
        Ok(text) if !folder.contains(char::REPLACEMENT_CHARACTER) => Ok(text.into_owned()),
        _ => Err(Error::bad_input(format!("the folder name {folder:?} isn't UTF-8"))),
    };
    Some(
        decoded(key)
            .and_then(|key| Ok((key, (value != HIVE_NULL).then(|| decoded(value)).transpose()?))),
    )
}

fn files_in(folder: &Path, options: &ImportOptions) -> Result<Vec<PathBuf>> {
    let refuse = |place: &Path, (table, file_plan): Foreign| {
        Error::bad_input(format!(
            "{} belongs to {table}, whose folder also holds files that are no longer part of it. \
             Append its current rows instead:\n  {file_plan} | ledgerlake append TABLE -",
            place.display()
        ))
    };
    if let Some(table) = table_around(&folder.canonicalize()?) {
        return Err(refuse(folder, table));
    }
    let mut files = Vec::new();
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().min_depth(1);
    let is_data = |extension: String| extension.parse::<FileFormat>().is_ok();
    let is_taken = |entry: &DirEntry| {
        if is_hidden(entry)
            && (entry.file_type().is_dir() || extension(entry.path()).is_some_and(is_data))
        {
            tracing::info!("{} is passed over", entry.path().display());
        }
        !is_hidden(entry)
    };
    for entry in walk.into_iter().filter_entry(is_taken) {
        let entry =
            entry.map_err(|error| Error::bad_input(format!("can't read a folder: {error}")))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_uppercase());
        if entry.file_type().is_dir() {
            table_at(path).map_or(Ok(()), |table| Err(refuse(path, table)))?;
        } else if matches!(name.split('.').next(), Some("README" | "LICENSE")) {
            tracing::info!("{} is passed over", path.display());
        } else if entry.file_type().is_file()
            && (options.input_format.is_some() || extension(path).is_none_or(is_data))
        {
            files.push(entry.into_path());
        } else {
            return Err(Error::bad_input(format!(
                "{} isn't named like a data file; move it away, name the files to append, or give --input-format",
                path.display()
            )));
        }
        if files.len() > MAX_INPUTS {
            return Err(too_many());
        }
    }
    if files.is_empty() {
        Err(Error::bad_input(format!("{} holds no files", folder.display())))
    } else {
        Ok(files)
    }
}

/// Such as `_SUCCESS`, `_temporary` and `.part-0.crc`.
fn is_hidden(entry: &DirEntry) -> bool {
    match entry.file_name().as_encoded_bytes() {
        [b'_', ..] => !(entry.file_type().is_dir() && is_pair(entry.file_name())),
        name => name.starts_with(b"."),
    }
}

/// A kind of table, and a command that writes its current rows to standard output.
type Foreign = (&'static str, &'static str);

fn table_at(folder: &Path) -> Option<Foreign> {
    let is_iceberg = || {
        let names = folder.join("metadata").read_dir().into_iter().flatten().flatten();
        names
            .map(|entry| entry.file_name())
            .any(|name| name.to_string_lossy().contains(".metadata.json"))
    };
    if folder.join("_delta_log").is_dir() {
        Some((
            "a Delta table",
            "python -c 'import sys, deltalake, pyarrow.parquet as pq; pq.write_table(deltalake.DeltaTable(sys.argv[1]).to_pyarrow_table(), sys.stdout.buffer)' FOLDER",
        ))
    } else if is_iceberg() {
        Some((
            "an Iceberg table",
            "python -c 'import sys, pyiceberg.table as t, pyarrow.parquet as pq; pq.write_table(t.StaticTable.from_metadata(sys.argv[1]).scan().to_arrow(), sys.stdout.buffer)' FOLDER/metadata/CURRENT.metadata.json",
        ))
    } else if folder.join(".hoodie").is_dir() {
        Some(("a Hudi table", "(a query of it that writes Parquet or CSV)"))
    } else if folder.join("_ledger").is_dir() {
        Some((
            "a ledgerlake table",
            "ledgerlake sql --table t=FOLDER --format arrow 'SELECT * FROM t'",
        ))
    } else {
        None
    }
}

/// The table that this folder is, or is a partition or the data folder of.
fn table_around(folder: &Path) -> Option<Foreign> {
    let is_inner =
        |folder: &&Path| folder.file_name().is_some_and(|name| is_pair(name) || name == "data");
    let inner = folder.ancestors().take_while(is_inner).count();
    folder.ancestors().take(inner + 1).find_map(table_at)
}
