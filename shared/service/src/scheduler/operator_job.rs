//! Runs a slice of an operator's job, whose one kind of record holds either a recall or a replay for all accounts.

use async_trait::async_trait;
use surehook_core::job::lanes::Progress;
use surehook_core::job::operator_job::{OperatorJob, OperatorWork};
use surehook_store::error::Result;
use surehook_store::repo::jobs::JobId;
use surehook_store::table::item::Stored;

use crate::scheduler::job::Job;
use crate::scheduler::worker::Worker;
use crate::{recall, replay};

#[async_trait]
impl Job for Stored<OperatorJob> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let has_more = match &self.work {
            OperatorWork::Recall(_) => recall::job::run_slice(worker, self).await?,
            OperatorWork::Replay(replay) => replay::for_all::run_slice(worker, self, replay.clone()).await?,
        };
        Ok(Progress::more_if(has_more))
    }
}
