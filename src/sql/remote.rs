//! What a session asks of other machines that run its queries.

use datafusion::execution::SessionState;
use futures::future::BoxFuture;

use crate::error::Result;
use crate::read::PinnedSnapshot;

pub trait Remote: Send + Sync {
    /// Does what [`PinnedSnapshot::check`] does.
    fn check<'a>(
        &'a self,
        state: &'a SessionState,
        pinned: &'a PinnedSnapshot,
    ) -> BoxFuture<'a, Result<()>>;

    /// The state of one statement, changed so that its plans run there.
    fn adopt(&self, state: SessionState) -> SessionState;
}
