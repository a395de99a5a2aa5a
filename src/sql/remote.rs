//! What a session asks of other machines that run its queries.

use datafusion::execution::SessionState;
use futures::future::BoxFuture;

use crate::error::Result;
use crate::table::Reading;

pub trait Remote: Send + Sync {
    /// Does what [`Reading::check`] does.
    fn check<'a>(
        &'a self,
        state: &'a SessionState,
        reading: &'a Reading,
    ) -> BoxFuture<'a, Result<()>>;

    /// The state of one statement, changed so that its plans run there.
    fn adopt(&self, state: SessionState) -> SessionState;
}
