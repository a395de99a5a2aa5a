//! The files in `_delta_log`, and what one commit says.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chrono::{DateTime, Utc};
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use ledgerlake_core::digest::Id;
use object_store::path::Path;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Error, Result};
use crate::migration::source::key_of;
use crate::store::Foreign;

pub type PartitionValues = HashMap<String, Option<String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileAction {
    pub path: String,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_values: PartitionValues,
    pub deletion_vector: Option<DeletionVectorDescriptor>,
}

fn or_default<'de, D: serde::Deserializer<'de>>(from: D) -> Result<PartitionValues, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// A writer may put anything here, so what has another type is ignored.
#[derive(Clone, Default)]
pub struct CommitInfo {
    pub timestamp: Option<i64>,
    pub in_commit_timestamp: Option<i64>,
    pub operation: Option<String>,
    pub user_name: Option<String>,
    pub user_metadata: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    commit_info: Option<serde_json::Value>,
    meta_data: Option<IgnoredAny>,
    protocol: Option<IgnoredAny>,
}

#[derive(Default)]
pub struct Commit {
    pub info: CommitInfo,
    pub added: Vec<FileAction>,
    pub removed: Vec<FileAction>,
    /// Whether it changes the metadata or the protocol.
    pub redefines: bool,
}

impl Commit {
    fn parse(lines: &[u8]) -> serde_json::Result<Self> {
        let mut commit = Self::default();
        for action in serde_json::Deserializer::from_slice(lines).into_iter() {
            let Action { add, remove, commit_info, meta_data, protocol } = action?;
            commit.added.extend(add);
            commit.removed.extend(remove);
            commit.redefines |= meta_data.or(protocol).is_some();
            if let Some(info) = commit_info {
                let text = |name: &str| info[name].as_str().map(str::to_owned);
                commit.info = CommitInfo {
                    timestamp: info["timestamp"].as_i64(),
                    in_commit_timestamp: info["inCommitTimestamp"].as_i64(),
                    operation: text("operation"),
                    user_name: text("userName"),
                    user_metadata: text("userMetadata"),
                };
            }
        }
        Ok(commit)
    }

    /// Its statistics and its predicate hold values of rows, so they are left out.
    pub fn identity(&self) -> Id {
        let paths = self.added.iter().chain(&self.removed).map(|action| &action.path[..]);
        let time = self.info.timestamp.unwrap_or(0).to_string();
        key_of(Vec::from_iter(paths.chain([&time[..]])).join("\n").as_bytes())
    }
}

pub struct DeltaLog {
    place: Foreign,
    folder: Path,
    /// When each version's commit, or else its checkpoint, was written.
    times: BTreeMap<u64, DateTime<Utc>>,
    /// The versions that the log can still be replayed to.
    readable: BTreeSet<u64>,
}

impl DeltaLog {
    /// `None` if there is none.
    pub async fn list(place: &Foreign) -> Result<Option<Self>> {
        let folder = place.path_of(&place.url)?.join("_delta_log");
        let (mut times, mut commits, mut parts) =
            (BTreeMap::new(), BTreeSet::new(), HashMap::new());
        for file in place.list(&folder).await? {
            let words = Vec::from_iter(file.location.filename().unwrap_or_default().split('.'));
            let Some(version) =
                words[0].parse::<u64>().ok().filter(|&it| words[0].len() == 20 && it < 1 << 62)
            else {
                continue;
            };
            match words[1..] {
                ["json"] => {
                    _ = (commits.insert(version), times.insert(version, file.last_modified))
                }
                ["checkpoint", ref rest @ ..] if file.size > 0 => {
                    let all = match rest {
                        [_, all, "parquet"] => all.parse().unwrap_or(u64::MAX),
                        ["parquet"] | [_, "parquet" | "json"] => 1,
                        _ => continue,
                    };
                    *parts.entry((version, all)).or_insert(0) += 1;
                    times.entry(version).or_insert(file.last_modified);
                }
                _ => {}
            }
        }
        let whole = parts.into_iter().filter(|&((_, all), found)| found >= all);
        let mut readable: BTreeSet<_> = whole.map(|((version, _), _)| version).collect();
        for version in commits {
            if version.checked_sub(1).is_none_or(|before| readable.contains(&before)) {
                readable.insert(version);
            }
        }
        Ok((!times.is_empty()).then(|| Self { place: place.clone(), folder, times, readable }))
    }

    pub fn newest(&self) -> u64 {
        self.times.last_key_value().map_or(0, |(&version, _)| version)
    }

    pub fn first_readable(&self, from: u64) -> Option<u64> {
        self.readable.range(from..).next().copied()
    }

    pub fn modified(&self, version: u64) -> DateTime<Utc> {
        self.times.get(&version).copied().unwrap_or_default()
    }

    pub async fn commit(&self, version: u64) -> Result<Option<Commit>> {
        let path = self.folder.clone().join(format!("{version:020}.json"));
        let parse = |lines: bytes::Bytes| {
            Commit::parse(&lines)
                .map_err(|error| Error::bad_input(format!("{path} is damaged: {error}")))
        };
        self.place.get(&path).await?.map(parse).transpose()
    }
}
