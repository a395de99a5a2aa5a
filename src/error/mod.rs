//! The one error type, the details that a program can act on, and other crates' errors as ours.

mod convert;
mod store;
mod table_error;
mod wording;

pub use convert::without_panic;
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use ledgerlake::{AppendableTable, Subject};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let trades = AppendableTable::builder(folder.path()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50]))?).await?;
/// std::fs::write(&trades.segments_as_of(0).await?[0].path, "altered")?;
///
/// let refusal = trades.verify().await.unwrap_err();
/// let damage = &refusal.damage()[0];
/// assert!(matches!(damage.subject, Subject::Segment(_)));
/// assert_eq!((damage.subject.kind(), damage.subject.event()), ("segment", None));
/// assert_eq!(damage.spoils().map(|points| &points.events[..]), Some(&[0..=0][..]));
/// # Ok(()) }
/// ```
pub use ledgerlake_core::error::Damage;
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use ledgerlake::{AppendableTable, Location, Mismatch, Subject};
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// let elsewhere = AppendableTable::builder(Location::memory()).anchor(trades.anchor()?);
/// let refusal = elsewhere.open().await.unwrap_err();
/// assert_eq!(refusal.damage()[0].subject, Subject::Ledger(Mismatch::CutOff));
/// # Ok(()) }
/// ```
pub use ledgerlake_core::error::Mismatch;
///
/// ```
/// # use ledgerlake::arrow::array::{self as arrow_array, record_batch};
/// # use ledgerlake::arrow::datatypes as arrow_schema;
/// use ledgerlake::CompactOptions;
///
/// # #[tokio::main] async fn main() -> ledgerlake::Result<()> {
/// # let trades = ledgerlake::AppendableTable::builder(ledgerlake::Location::memory()).open_or_new().await?;
/// trades.append(record_batch!(("qty", Int64, [50, 70]))?).await?;
/// trades.append(record_batch!(("qty", Int64, [900]))?).await?;
/// trades.compact(CompactOptions::new().reclaim(true)).await?;
///
/// let why = trades.segments_as_of(0).await.unwrap_err().reclaim();
/// assert_eq!(why.map(|why| (why.event, why.nearest_readable_event)), Some((3, 2)));
/// # Ok(()) }
/// ```
pub use ledgerlake_core::error::ReclaimInfo;
pub use ledgerlake_core::error::{ErrorKind, Spoiled, Subject};
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
pub use store::is_transient;
pub use store::{delete_code, find, http_status, proves_not_applied, store_kind, was_retried};
pub use table_error::{Error, Result};
#[cfg(feature = "attest")]
pub use wording::describe;
