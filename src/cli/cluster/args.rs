//! The flags of `cluster scheduler` and `cluster executor`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;

use crate::flags::common::examples;
use crate::flags::storage::StorageOptions;
use crate::flags::units::{parse_age, parse_size};

#[derive(Subcommand)]
pub enum Cluster {
    /// Take queries, and hand their tasks to the executors
    #[command(after_help = examples(&["cluster scheduler", "cluster scheduler --bind 10.0.0.1"]))]
    Scheduler(Scheduler),
    /// Run a scheduler's tasks, verifying every byte that they decode
    #[command(after_help = examples(&[
        "cluster executor",
        "cluster executor --scheduler df://10.0.0.1:50050 --bind 10.0.0.2",
    ]))]
    Executor(Executor),
}

#[derive(clap::Args)]
pub struct Scheduler {
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 50050)]
    pub port: u16,
    #[command(flatten)]
    pub network: Network,
    /// Take an executor for lost after this long without word from it; 3s or more
    #[arg(long, value_name = "AGE", value_parser = parse_age, default_value = "30s")]
    pub executor_timeout: Duration,
}

#[derive(clap::Args)]
pub struct Executor {
    /// The scheduler to work for
    #[arg(long, value_name = "URL", default_value = "df://127.0.0.1:50050")]
    pub scheduler: String,
    /// The port from which rows are fetched [default: a free one]
    #[arg(long)]
    pub port: Option<u16>,
    /// The port on which tasks arrive [default: a free one]
    #[arg(long, value_name = "PORT")]
    pub task_port: Option<u16>,
    #[command(flatten)]
    pub network: Network,
    /// How many partitions to run at a time [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub cores: Option<u16>,
    /// About how much its tasks may hold before they spill [default: 70% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_limit: Option<u64>,
    /// Where to make its folder for rows between stages [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    #[command(flatten)]
    pub storage: StorageOptions,
}

#[derive(clap::Args)]
pub struct Network {
    /// The address to listen on. Whoever can reach it can read what the executors can
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub bind: IpAddr,
    /// The name under which other machines reach this one [default: that address]
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
}
