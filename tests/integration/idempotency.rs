//! An append under a key happens once.

use std::sync::Arc;

use ledgerlake::arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use ledgerlake::arrow::compute::cast;
use ledgerlake::arrow::datatypes::{DataType, Int64Type};
use ledgerlake::datafusion::prelude::{Expr, col, lit};
use ledgerlake::{AppendableTable, ErrorKind, EventInfo, Point, Result, Rows, SchemaChange};

use crate::support::ledger::{body, bounds, forge, sha256};
use crate::support::place::anywhere;
use crate::support::spy::{Manner, Spy};
use crate::support::{batch, ids, new_table, refused, table_of, trades, up_to};

async fn once(table: &AppendableTable, key: &str, rows: impl Into<Rows>) -> Result<EventInfo> {
    table.append(rows.into().idempotency_key(key)).await
}

#[tokio::test]
async fn a_repeat_writes_nothing_and_names_the_original() {
    let store = Spy::new();
    let (table, behind) = (table_of(store.location(), 1).await, new_table(store.location()).await);
    let first = once(&table, "k", trades(3..6)).await.unwrap();
    assert_eq!((first.repeat, first.idempotency_key.as_deref()), (None, Some("k")));
    table.alter([SchemaChange::drop("sym")]).await.unwrap();
    store.behave(Manner::ReadOnly);
    for handle in [&table, &behind, &new_table(store.location()).await] {
        let again = once(handle, "k", trades(3..6)).await.unwrap();
        assert_eq!((again.hash, again.repeat.unwrap().undone_by), (first.hash, None));
        assert_eq!(ids(handle, Point::Latest).await.unwrap(), up_to(6));
    }
    assert_eq!(store.writes_refused(), 0);
}

#[tokio::test]
async fn a_filter_that_is_an_expression_counts_by_its_parts() {
    let table = table_of(anywhere(), 1).await;
    let replace =
        |filter: Expr| table.replace_where(filter, Rows::from(trades(1..2)).idempotency_key("k"));
    let among = |ids: [i64; 2]| col("id").in_list(ids.map(lit).into(), false);
    refused(replace((col("id") + lit(1)).gt(lit(0))).await, ErrorKind::BadInput, "as SQL text");
    assert!(replace(among([1, 2])).await.unwrap().unwrap().repeat.is_none());
    assert!(replace(among([2, 1])).await.unwrap().unwrap().repeat.is_some());
    refused(replace(among([1, 3])).await, ErrorKind::Conflict, "other input");
    assert_eq!(ids(&table, Point::Latest).await.unwrap(), [0, 1]);
}

#[tokio::test]
async fn the_same_rows_are_a_repeat_in_any_batches_order_of_columns_and_layout() {
    let table = new_table(anywhere()).await;
    let rows = trades(0..9);
    once(&table, "k", rows.clone()).await.unwrap();
    let with_sym = |layout: DataType| {
        let sym = cast(rows.column(1), &layout).unwrap();
        batch([("qty", rows.column(2).clone()), ("sym", sym), ("id", rows.column(0).clone())])
    };
    let dictionary = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    for same in [
        vec![rows.slice(0, 1), rows.slice(1, 0), rows.slice(1, 8)],
        vec![with_sym(DataType::Utf8View).slice(0, 4), with_sym(dictionary).slice(4, 5)],
    ] {
        assert!(once(&table, "k", same).await.unwrap().repeat.is_some());
    }
}

#[tokio::test]
async fn other_input_under_a_used_key_is_a_conflict() {
    let texts = |values: &[Option<&str>]| Arc::new(StringArray::from(values.to_vec())) as ArrayRef;
    let lists = |values: [&[i64]; 2]| {
        let lists = values.map(|items| Some(items.iter().copied().map(Some)));
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)) as ArrayRef
    };
    let numbers = |values: [i64; 2]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    let one = |values| batch([("a", values)]);
    let pairs: [(RecordBatch, RecordBatch); 6] = [
        (one(numbers([1, 2])), one(numbers([2, 1]))),
        (one(numbers([1, 2])), one(numbers([1, 2])).slice(0, 1)),
        (one(numbers([1, 2])), batch([("b", numbers([1, 2]))])),
        (one(texts(&[Some("")])), one(texts(&[None]))),
        (one(texts(&[Some("ab"), Some("c")])), one(texts(&[Some("a"), Some("bc")]))),
        (one(lists([&[1, 2], &[3]])), one(lists([&[1], &[2, 3]]))),
    ];
    for (first, other) in pairs {
        let table = new_table(anywhere()).await;
        once(&table, "k", first.clone()).await.unwrap();
        refused(
            once(&table, "k", other).await,
            ErrorKind::Conflict,
            "event 0 used the idempotency key \"k\" for other",
        );
        table.create_branch("side", 0).await.unwrap();
        refused(
            once(&table.on_branch("side"), "k", first).await,
            ErrorKind::Conflict,
            "on the branch \"main\"",
        );
    }
}

#[tokio::test]
async fn a_repeat_says_when_the_original_was_undone() {
    let table = table_of(anywhere(), 1).await;
    let undone = async |branch: &str, key: &str| {
        once(&table.on_branch(branch), key, trades(3..6)).await.unwrap().repeat.unwrap().undone_by
    };
    once(&table, "k", trades(3..6)).await.unwrap();
    table.rollback(0).await.unwrap();
    table.append(trades(6..7)).await.unwrap();
    assert_eq!(undone("main", "k").await, Some(2));
    table.rollback(1).await.unwrap();
    assert_eq!(undone("main", "k").await, None);

    for branch in ["dropped", "published"] {
        table.create_branch(branch, Point::Latest).await.unwrap();
        once(&table.on_branch(branch), branch, trades(3..6)).await.unwrap();
    }
    table.publish("published").await.unwrap();
    table.delete_branch("published").await.unwrap();
    let deleted = table.delete_branch("dropped").await.unwrap().event;
    assert_eq!(undone("dropped", "dropped").await, Some(deleted));
    assert_eq!(undone("published", "published").await, None);
    let rolled_back = table.rollback(0).await.unwrap().event;
    assert_eq!(undone("published", "published").await, Some(rolled_back));
}

/// Keys are for ever, so a later release must find the same digest.
#[tokio::test]
async fn the_digest_of_rows_is_as_the_format_says_and_readers_enforce_the_key() {
    let store = Spy::new();
    let table = new_table(store.location()).await;
    let rows = batch([
        ("s", Arc::new(StringArray::from(vec![None, Some("x")]))),
        ("n", Arc::new(Int64Array::from(vec![7, 8]))),
    ]);
    once(&table, "k", rows.clone()).await.unwrap();
    let count = |count: u64| count.to_le_bytes().to_vec();
    let text = |text: &str| [count(text.len() as u64), text.into()].concat();
    let columns = [vec![2], count(2), text("n"), text("int64"), text("s"), text("utf8")];
    let values = [vec![1, 1], count(7), vec![0], vec![1, 1], count(8), vec![1], text("x")];
    let digest = sha256(&[columns.concat(), values.concat()].concat());
    let (event, footer) = (body(&store, 0).await, bounds(&store, 0).await);
    let bytes = |text: &str| hex::decode(text).unwrap();
    let [commit, salt, masked] =
        [&event["commit"], &footer["salt"], &event["idempotency"]["masked_sha256"]]
            .map(|text| bytes(text.as_str().unwrap()));
    let pad = sha256(&[bytes(&sha256(&[commit, salt].concat())), vec![0; 8]].concat());
    let unmasked: Vec<_> = masked.iter().zip(bytes(&pad)).map(|(byte, pad)| byte ^ pad).collect();
    assert_eq!(unmasked, bytes(&digest));

    refused(once(&table, "", rows.clone()).await, ErrorKind::BadInput, "key is empty");
    once(&table, "l", rows).await.unwrap();
    forge(&store, 1, |body| body["idempotency"]["key"] = "k".into()).await;
    refused(
        AppendableTable::open(store.location()).await,
        ErrorKind::Integrity,
        "event 0 has the same idempotency key",
    );
}
