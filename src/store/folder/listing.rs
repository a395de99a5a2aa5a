//! Lists a folder from a given name on, without entering folders that lie before it.

use std::fs;
use std::io;
use std::path::Path;

use object_store::ObjectMeta;

/// Deeper than any table goes. It also ends a loop of symbolic links.
const MAX_DEPTH: usize = 4;

/// The files under `prefix` whose paths from `root` sort after `after`.
pub fn list(root: &Path, prefix: &str, after: &str) -> io::Result<Vec<ObjectMeta>> {
    let mut objects = Vec::new();
    let mut folders = vec![(prefix.to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        for entry in unless_gone(fs::read_dir(root.join(&folder)))?.into_iter().flatten() {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else {
                continue;
            };
            let path = if folder.is_empty() { name } else { format!("{folder}/{name}") };
            let holds_after = after.strip_prefix(&path).is_some_and(|rest| rest.starts_with('/'));
            if path.as_str() <= after && !holds_after {
                continue;
            }
            match (unless_gone(fs::metadata(entry.path()))?, object_store::path::Path::parse(&path))
            {
                (Some(found), _) if found.is_dir() => {
                    folders.extend((depth < MAX_DEPTH).then_some((path, depth + 1)));
                }
                (Some(found), Ok(location)) => objects.push(ObjectMeta {
                    location,
                    last_modified: found.modified()?.into(),
                    size: found.len(),
                    e_tag: None,
                    version: None,
                }),
                _ => {}
            }
        }
    }
    Ok(objects)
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
