//! What a kind of job is, and the list of the kinds.
//!
//! A job is long work that is done in *slices*. A slice does a bounded amount, saves the job's cursor, and is safe to
//! do twice. `docs/architecture.md` says how to add a kind.

use async_trait::async_trait;
use surehook_core::hold::Hold;
use surehook_core::job::erasure::Erasure;
use surehook_core::job::lanes::Progress;
use surehook_core::job::migration::{Migration, Review};
use surehook_core::job::operator_job::OperatorJob;
use surehook_core::job::purge::Purge;
use surehook_core::job::replay::Replay;
use surehook_core::value::ids::Uid;
use surehook_store::error::{Error, Result};
use surehook_store::repo::jobs::{JobId, JobItem, RawJob};
use surehook_store::repo::upgrade::Upgrade;
use surehook_store::table::item::Stored;

use crate::scheduler::worker::Worker;

/// A job that the sweeper can run. The stored record of each kind of job implements this.
#[async_trait]
pub(crate) trait Job: Send + Sync {
    /// Does one slice and saves the job. Returns whether the job can go on at once.
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>>;

    /// Returns the job's lane, if it has one. A tenant's jobs with the same lane run one after another.
    fn lane(&self) -> Option<Uid> {
        None
    }
}

/// Decodes a stored job of one kind. Returns `None` for a job of any other kind.
type Decoder = fn(&RawJob) -> Option<Result<Box<dyn Job>>>;

/// Every kind of job.
const KINDS: [Decoder; 8] = [
    decoder::<Replay>,
    decoder::<OperatorJob>,
    decoder::<Hold>,
    decoder::<Erasure>,
    decoder::<Purge>,
    decoder::<Review>,
    decoder::<Migration>,
    decoder::<Upgrade>,
];

/// The [`Decoder`] for the kind `T`.
fn decoder<T: JobItem + 'static>(raw: &RawJob) -> Option<Result<Box<dyn Job>>>
where
    Stored<T>: Job,
{
    let decoded = raw.decode::<T>()?;
    Some(decoded.map(|job| Box::new(job) as Box<dyn Job>))
}

/// Decodes a stored job of any kind.
pub(crate) fn decode(raw: &RawJob) -> Result<Box<dyn Job>> {
    let unknown = || Err(Error::new("read a job", "it was written by a later version of Surehook; upgrade"));
    KINDS.iter().find_map(|decode| decode(raw)).unwrap_or_else(unknown)
}
