//! The tail of a segment: block digests, page index and footer.

use std::sync::Arc;

use ledgerlake::arrow::array::{
    ArrayRef, Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
};
use ledgerlake::arrow::datatypes::Int32Type;
use ledgerlake::{ErrorKind, Point, ScanOptions};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{Objects, sealed, sha256};

const BLOCK_BYTES: usize = 1 << 10;

pub fn rows(count: i32) -> RecordBatch {
    let lists = (0..count).map(|row| Some([Some(row % 3), None]));
    RecordBatch::try_from_iter([
        ("n", Arc::new(Int64Array::from_iter_values((0..count).map(i64::from))) as ArrayRef),
        (
            "s",
            Arc::new(StringArray::from_iter(
                (0..count).map(|row| ["a", "b"].get(row as usize % 3)),
            )),
        ),
        (
            "f",
            Arc::new(Float64Array::from_iter_values(
                (0..count).map(|row| f64::from(row % 5) / 2.0),
            )),
        ),
        ("l", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ])
    .unwrap()
}

/// The event and the file of an append with enough rows for a page index.
async fn original() -> &'static (Value, Vec<u8>) {
    static ORIGINAL: OnceCell<(Value, Vec<u8>)> = OnceCell::const_new();
    let append = async || {
        let objects = Objects::default();
        objects.table().open_or_new().await.unwrap().append(rows(300)).await.unwrap();
        let body = objects.body(0).await;
        let file = objects.get(&path(&body)).await;
        (body, file)
    };
    ORIGINAL.get_or_init(append).await
}

fn path(body: &Value) -> String {
    format!("data/{}.parquet", body["actions"][2]["add"][0]["id"].as_str().unwrap())
}

/// The input's first byte says how many blocks of the original file come before the tail,
/// which is the rest of the input.
pub async fn tails(input: &[u8]) {
    let ((body, original), [blocks, tail @ ..]) = (original().await, input) else {
        return;
    };
    let (offset, mut body) = (usize::from(blocks % 3) * BLOCK_BYTES, body.clone());
    let (file, record) = ([&original[..offset], tail].concat(), &mut body["actions"][2]["add"][0]);
    (record["size"], record["block_size"]) = (file.len().into(), BLOCK_BYTES.into());
    (record["sha256"], record["tail_sha256"]) = (sha256(&file).into(), sha256(tail).into());
    record["tail_offset"] = offset.into();
    let objects = Objects::with_events(sealed(&body.to_string())).await;
    objects.put(&path(&body), file).await;
    let read = async |options| {
        let table = objects.table().open().await?;
        let (batches, _) = table.scan_as_of(Point::Latest, options).await?.into_batches().await?;
        Ok::<usize, ledgerlake::Error>(batches.iter().map(RecordBatch::num_rows).sum())
    };
    if let Err(error) = objects.table().verify().await {
        return assert_eq!(error.kind(), ErrorKind::Integrity, "{error}");
    }
    let _ = read(ScanOptions::new().filter("n > 250 AND s = 'a'")).await;
    match objects.table().verify_deep().await {
        Ok(_) => assert_eq!(read(ScanOptions::new()).await.unwrap(), 300),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Integrity, "{error}"),
    }
}

pub async fn seeds() -> Vec<Vec<u8>> {
    let (_, file) = original().await;
    // The digests take the place of bytes of the first column, so the offsets stay right.
    let digest = blake3::hash(&file[..BLOCK_BYTES]);
    vec![
        [&[0], &file[..]].concat(),
        [&[1], &digest.as_bytes()[..], &file[BLOCK_BYTES + 32..]].concat(),
    ]
}
