//! What a session asks of other machines that run its queries.

use async_trait::async_trait;
use datafusion::execution::SessionState;

use crate::error::Result;
use crate::table::Reading;

#[async_trait]
pub trait Remote: Send + Sync {
    /// Does what [`Reading::check`] does.
    async fn check(&self, state: &SessionState, reading: &Reading) -> Result<()>;

    /// The state of one statement, changed so that its plans run there.
    fn adopt(&self, state: SessionState) -> SessionState;
}
