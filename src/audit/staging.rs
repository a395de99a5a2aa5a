//! A folder that gets its name only when it is complete.

use std::fs;
use std::path::{Path, PathBuf};

use ledgerlake_core::digest::Digest;
use tokio::task::spawn_blocking;

use crate::error::{Damage, Error, Result};
use crate::output::digest_of_file;

pub const SUMS: &str = "SHA256SUMS";

/// Each file's path in the folder, and its digest.
pub type Sums = Vec<(String, Digest)>;

/// It is removed unless it is finished.
pub struct Unfinished {
    pub staged: PathBuf,
    folder: PathBuf,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.staged);
    }
}

impl Unfinished {
    /// A folder that exists is filled, since it may be a mount point or someone's current folder.
    pub async fn for_folder(folder: &Path) -> Result<Self> {
        let given = folder.to_owned();
        let start = move || {
            if given.to_string_lossy().contains("://") {
                return Err(Error::bad_input("an export goes to a local folder"));
            }
            let (folder, nonce) = (std::path::absolute(given)?, rand::random::<u64>());
            let staged = match folder.read_dir().map(|mut inside| inside.next().is_none()) {
                Ok(true) => folder.join(format!(".{nonce:016x}.tmp")),
                _ if !folder.exists() => folder.with_added_extension(format!("{nonce:016x}.tmp")),
                _ => return Err(Error::bad_input("it exists, and isn't an empty folder")),
            };
            let unfinished = Self { staged, folder };
            Ok(fs::create_dir_all(&unfinished.staged).map(|()| unfinished)?)
        };
        let started = spawn_blocking(start).await?;
        started.map_err(|error| error.within(format_args!("can't export to {}", folder.display())))
    }

    pub async fn finish(self) -> Result<()> {
        let rename = move || {
            if !self.staged.starts_with(&self.folder) {
                return fs::rename(&self.staged, &self.folder);
            }
            let mut names = Vec::new();
            for entry in self.staged.read_dir()? {
                names.push(entry?.file_name());
            }
            names.sort_by_key(|name| name == SUMS);
            names
                .iter()
                .try_for_each(|name| fs::rename(self.staged.join(name), self.folder.join(name)))
        };
        Ok(spawn_blocking(rename).await??)
    }

    pub async fn write<B>(&self, files: Vec<(String, B)>) -> Result<Sums>
    where
        B: AsRef<[u8]> + Send + 'static,
    {
        let root = self.staged.clone();
        let write = move |(name, bytes): (String, B)| {
            let path = root.join(&name);
            fs::create_dir_all(path.parent().unwrap_or(&root))?;
            fs::write(path, &bytes)?;
            Ok((name, Digest::of(bytes.as_ref())))
        };
        spawn_blocking(move || files.into_iter().map(write).collect()).await?
    }

    pub async fn write_sums(&self, sums: &mut Sums) -> Result<()> {
        sums.sort_unstable();
        let lines: String = sums.iter().map(|(name, sum)| format!("{sum}  {name}\n")).collect();
        self.write(vec![(SUMS.to_owned(), lines)]).await.map(drop)
    }
}

/// A small file that a folder of evidence must have.
pub async fn read_part(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let path = folder.join(name);
    let read = move || path.is_file().then(|| fs::read(&path)).transpose();
    spawn_blocking(read).await??.ok_or_else(|| Damage::file(name, "is missing").into())
}

/// Holds those of `names` that are there or listed to their lines in the list, which no anchor covers.
pub async fn check_sums(folder: &Path, names: &[&str]) -> Result<()> {
    let list = String::from_utf8_lossy(&read_part(folder, SUMS).await?).into_owned();
    for &name in names {
        let listed = list.lines().filter_map(|line| line.split_once("  ")).find(|it| it.1 == name);
        let found = match folder.join(name).is_file() {
            true => digest_of_file(&folder.join(name), None).await?,
            false => None,
        };
        if listed.map(|it| it.0.to_owned()) != found.map(|it| it.to_string()) {
            let problem =
                if found.is_some() { "doesn't match its line in SHA256SUMS" } else { "is missing" };
            return Err(Damage::file(name, problem).into());
        }
    }
    Ok(())
}
