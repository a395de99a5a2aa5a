//! The operations on trial, the tables that they start from, and what they leave.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::pretty::pretty_format_batches;
use bytes::Bytes;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{
    AppendableTable, CompactOptions, EraseOptions, ErrorKind, ExpireOptions, Location, Operation,
    Point, Result, Rows, ScanOptions, SchemaChange, SqlSession, TableBuilder, UpsertOptions,
    Verify,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Create,
    FirstAppend,
    Append,
    AppendWithKey,
    AppendInParts,
    AppendAndPack,
    AppendAndCheckpoint,
    AppendNewColumn,
    Alter,
    Convert,
    Compact,
    Sort,
    CompactAndReclaim,
    Expire,
    Rollback,
    CreateTag,
    DeleteTag,
    CreateBranch,
    DeleteBranch,
    Publish,
    Delete,
    Update,
    ReplaceWhere,
    Revert,
    Retain,
    SetProperties,
    Upsert,
    Merge,
    Transaction,
    CompactMarks,
    /// It takes several events, and isn't among [`ALL`](Self::ALL).
    Erase,
}

/// A table's objects by path.
pub type Objects = BTreeMap<String, Bytes>;

fn column(name: &str, values: impl IntoIterator<Item = i64>) -> RecordBatch {
    let values: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
    RecordBatch::try_from_iter_with_nullable([(name, values, true)]).unwrap()
}

pub fn ids(ids: Range<i64>) -> RecordBatch {
    column("id", ids)
}

pub fn writer(location: &Location) -> TableBuilder {
    AppendableTable::builder(location).verification(Verify::OnRead)
}

impl Work {
    pub const ALL: [Self; 30] = {
        use Work::*;
        [
            Create,
            FirstAppend,
            Append,
            AppendWithKey,
            AppendInParts,
            AppendAndPack,
            AppendAndCheckpoint,
            AppendNewColumn,
            Alter,
            Convert,
            Compact,
            Sort,
            CompactAndReclaim,
            Expire,
            Rollback,
            CreateTag,
            DeleteTag,
            CreateBranch,
            DeleteBranch,
            Publish,
            Delete,
            Update,
            ReplaceWhere,
            Revert,
            Retain,
            SetProperties,
            Upsert,
            Merge,
            Transaction,
            CompactMarks,
        ]
    };

    /// For work that makes two events, the work that makes only the first.
    pub fn first_half(self) -> Option<Self> {
        (self == Self::CompactAndReclaim).then_some(Self::Compact)
    }

    /// The table that it starts from.
    pub async fn start(self) -> Objects {
        match self {
            Self::Create | Self::FirstAppend => Objects::new(),
            Self::AppendAndPack => table_of(24).await,
            Self::AppendAndCheckpoint => table_of(1_000).await,
            Self::Upsert | Self::Merge | Self::Transaction | Self::CompactMarks => keyed().await,
            _ => table_of(0).await,
        }
    }

    /// `table` is a handle on `location`.
    pub async fn run(self, location: &Location, table: &AppendableTable) -> Result<()> {
        let statement = match self {
            Self::Update => "UPDATE t SET id = id + 1",
            Self::Merge => {
                "MERGE INTO t USING (VALUES (2), (9)) s (id) ON t.id = s.id \
                 WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *"
            }
            _ => return Box::pin(self.call(location, table)).await,
        };
        let session = SqlSession::new(SessionContext::new());
        session.context().register_table("t", table.provider()?)?;
        session.sql(statement).await?.collect().await.map(drop)
    }

    /// Apart from SQL, since the two together overflow the stack of a debug build.
    async fn call(self, location: &Location, table: &AppendableTable) -> Result<()> {
        let compact = async |options| table.compact(options).await.map(drop);
        let event = match self {
            Self::Create => return writer(location).create(ids(0..0).schema_ref()).await.map(drop),
            Self::Compact | Self::CompactMarks => return compact(CompactOptions::new()).await,
            Self::Sort => return compact(CompactOptions::new().sort_by_descending("id")).await,
            Self::CompactAndReclaim => return compact(CompactOptions::new().reclaim(true)).await,
            Self::Expire => {
                let all = ExpireOptions::older_than(Duration::ZERO).stray_grace(Duration::ZERO);
                return table.expire(all).await.map(drop);
            }
            Self::Convert => {
                let doubled = SchemaChange::set_type_using("id", DataType::Int64, "id * 2");
                table.alter([doubled]).await
            }
            Self::Erase => return table.erase("id = 3", EraseOptions::new()).await.map(drop),
            Self::Delete => return table.delete("id % 2 = 0").await.map(drop),
            Self::ReplaceWhere => {
                return table.replace_where("id >= 3", ids(8..10)).await.map(drop);
            }
            Self::Update | Self::Merge => unreachable!("they are SQL"),
            Self::Transaction => {
                let staged = table.transaction()?;
                let changes =
                    async { staged.delete("id = 2").await.and(staged.append(ids(8..10)).await) };
                if let Err(error) = changes.await {
                    staged.rollback().await;
                    return Err(error);
                }
                return staged.commit().await.map(drop);
            }
            Self::Upsert => table.upsert(ids(3..5), UpsertOptions::new()).await,
            Self::SetProperties => return table.set_properties([("a", "b")]).await.map(drop),
            Self::Revert => table.revert(1).await,
            Self::Retain => table.retain_at_least(Duration::from_secs(1)).await,
            Self::FirstAppend | Self::Append | Self::AppendAndPack | Self::AppendAndCheckpoint => {
                table.append(ids(8..10)).await
            }
            Self::AppendWithKey => table.append(Rows::from(ids(8..10)).idempotency_key("k")).await,
            Self::AppendInParts => {
                let rng = &mut StdRng::seed_from_u64(0);
                table.append(column("id", (0..400).map(|_| rng.random()))).await
            }
            Self::AppendNewColumn => {
                table.append(Rows::from(column("new", [1])).add_columns(true)).await
            }
            Self::Alter => table.alter([SchemaChange::add("new", DataType::Int64)]).await,
            Self::Rollback => table.rollback(0).await,
            Self::CreateTag => table.create_tag("new", 0).await,
            Self::DeleteTag => table.delete_tag("kept").await,
            Self::CreateBranch => table.create_branch("new", 0).await,
            Self::DeleteBranch => table.delete_branch("work").await,
            Self::Publish => table.publish("work").await,
        };
        event.map(drop)
    }
}

/// A table with a tag, a branch, and files to compact and to expire. Empty appends
/// bring it to `events`.
pub async fn table_of(events: u64) -> Objects {
    let store = Arc::new(InMemory::new());
    let table = writer(&Location::in_store(store.clone(), "")).open_or_new().await.unwrap();
    table.append(ids(0..2)).await.unwrap();
    table.append(ids(2..4)).await.unwrap();
    table.compact(CompactOptions::new()).await.unwrap();
    table.create_tag("kept", Point::Latest).await.unwrap();
    table.append(ids(4..6)).await.unwrap();
    table.create_branch("work", Point::Latest).await.unwrap();
    let work = table.on_branch("work");
    work.append(ids(6..8)).await.unwrap();
    // So that nothing but `main` needs the second of its segments.
    work.compact(CompactOptions::new()).await.unwrap();
    while table.head().unwrap() + 1 < events {
        table.append(ids(0..0)).await.unwrap();
    }
    objects_in(&store).await
}

/// With a primary key, and deletion marks on one of its two segments.
async fn keyed() -> Objects {
    let store = Arc::new(InMemory::new());
    let table = writer(&Location::in_store(store.clone(), "")).primary_key(["id"]);
    let table = table.open_or_new().await.unwrap();
    table.append(ids(0..4)).await.unwrap();
    table.append(ids(4..8)).await.unwrap();
    table.delete("id = 1").await.unwrap();
    objects_in(&store).await
}

pub async fn objects_in(store: &InMemory) -> Objects {
    let read = async |object: object_store::ObjectMeta| {
        Ok((object.location.to_string(), store.get(&object.location).await?.bytes().await?))
    };
    store.list(None).and_then(read).try_collect().await.unwrap()
}

pub async fn in_memory(objects: &Objects) -> Arc<InMemory> {
    let store = InMemory::new();
    for (path, bytes) in objects {
        store.put(&path.as_str().into(), bytes.clone().into()).await.unwrap();
    }
    Arc::new(store)
}

pub fn write_out(objects: &Objects, root: &Path) {
    for (path, bytes) in objects {
        std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        std::fs::write(root.join(path), bytes).unwrap();
    }
}

/// What users can see of a table, without its random ids and its times.
#[derive(Debug, Default, PartialEq)]
pub struct State {
    events: Vec<(Operation, Option<u64>)>,
    /// The rows of each branch.
    pub branches: Vec<(String, String)>,
    tags: Vec<(String, u64)>,
}

impl State {
    /// Opens the table anew, after checking it deeply.
    pub async fn of(location: &Location) -> Result<Self> {
        match writer(location).verify_deep().await {
            Err(error) if error.kind() == ErrorKind::NoSuchTable => return Ok(Self::default()),
            verified => verified?,
        };
        let (table, mut branches) = (writer(location).open().await?, Vec::new());
        for branch in table.branches() {
            let scan = table.scan_as_of(Point::Branch(branch.name.clone()), ScanOptions::new());
            let rows = pretty_format_batches(&scan.await?.into_batches().await?.0)?;
            branches.push((branch.name, rows.to_string()));
        }
        Ok(Self {
            events: table
                .log()
                .await
                .unwrap()
                .iter()
                .map(|event| (event.operation, event.total_records))
                .collect(),
            branches,
            tags: table
                .tags()
                .await
                .unwrap()
                .into_iter()
                .map(|tag| (tag.name, tag.event))
                .collect(),
        })
    }
}
