//! What stands in for the servers in a build without them.

use ledgerlake::SqlSession;

use super::args::Cluster;
use crate::failure::{Failure, Outcome};

fn not_built() -> Failure {
    Failure::Usage("this ledgerlake has no cluster; build it with --features cluster".to_owned())
}

pub async fn run(_: Cluster) -> Outcome {
    Err(not_built())
}

pub fn attach(_: SqlSession, _: &str) -> Outcome<SqlSession> {
    Err(not_built())
}
