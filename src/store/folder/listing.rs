//! Lists a folder from a given name on, without entering folders that lie before it.

use std::fs;
use std::io;
use std::path::Path;

use object_store::ObjectMeta;

/// Deeper than any table goes. It also ends a loop of symbolic links.
const MAX_DEPTH: usize = 4;

/// The files under `prefix`.
pub fn list(root: &Path, prefix: &str) -> io::Result<Vec<ObjectMeta>> {
    walk(root, prefix, "", |path| {
        let found = unless_gone(fs::metadata(root.join(path)))?;
        let named = found.zip(object_store::path::Path::parse(path).ok());
        named.map(|(found, location)| describe(location, &found)).transpose()
    })
}

pub fn describe(location: object_store::path::Path, file: &fs::Metadata) -> io::Result<ObjectMeta> {
    // With the size and the time, this shows a file that was replaced by another.
    #[cfg(unix)]
    let e_tag = Some(std::os::unix::fs::MetadataExt::ino(file).to_string());
    #[cfg(not(unix))]
    let e_tag = None;
    Ok(ObjectMeta {
        location,
        last_modified: file.modified()?.into(),
        size: file.len(),
        e_tag,
        version: None,
    })
}

/// What `pick` makes of the paths from `root` of the files under `prefix` that sort after `after`.
pub fn walk<T>(
    root: &Path,
    prefix: &str,
    after: &str,
    pick: impl Fn(&str) -> io::Result<Option<T>>,
) -> io::Result<Vec<T>> {
    let mut picked = Vec::new();
    let mut folders = vec![(prefix.to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        for entry in unless_gone(fs::read_dir(root.join(&folder)))?.into_iter().flatten() {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else {
                continue;
            };
            let path = if folder.is_empty() { name } else { [&*folder, "/", &name].concat() };
            let holds_after = after.strip_prefix(&path).is_some_and(|rest| rest.starts_with('/'));
            if path.as_str() <= after && !holds_after {
                continue;
            }
            match unless_gone(is_folder(&entry))? {
                Some(true) => folders.extend((depth < MAX_DEPTH).then_some((path, depth + 1))),
                Some(false) => picked.extend(pick(&path)?),
                None => {}
            }
        }
    }
    Ok(picked)
}

pub fn folders_in(root: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        // A link that leads nowhere is no folder.
        if is_folder(&entry).unwrap_or(false) {
            names.extend(entry.file_name().into_string());
        }
    }
    Ok(names)
}

fn is_folder(entry: &fs::DirEntry) -> io::Result<bool> {
    let kind = entry.file_type()?;
    Ok(if kind.is_symlink() { fs::metadata(entry.path())?.is_dir() } else { kind.is_dir() })
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}
