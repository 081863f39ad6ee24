//! Stores the steps that a batch leads to and sends their messages, in few calls.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use surehook_aws::Result;
use surehook_core::delivery::{Delivery, Status};

use crate::Sender;

/// The longest that a step waits for others to share its calls, so that a hanging endpoint holds none up.
const LINGER: Duration = Duration::from_millis(50);

/// What came of one message.
pub(crate) struct Step {
    /// Among the batch's messages.
    pub index: usize,
    pub hops: u32,
    pub next: Result<Option<Delivery>>,
}

impl Sender {
    /// Runs `steps`, and gives a result for each index.
    pub(crate) async fn record(&self, steps: FuturesUnordered<impl Future<Output = Step>>) -> Vec<Result<()>> {
        let all = steps.len().max(1);
        let groups = tokio_stream::StreamExt::chunks_timeout(steps, all, LINGER);
        let mut results = groups.map(|group| self.record_group(group)).buffer_unordered(all).concat().await;
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Only the winner of a step's write sends its message.
    async fn record_group(&self, group: Vec<Step>) -> Vec<(usize, Result<()>)> {
        let rows: Vec<&Delivery> = group.iter().filter_map(|step| step.next.as_ref().ok()?.as_ref()).collect();
        let mut written = self.services.table.step_all(&rows).await.into_iter();
        let (mut results, mut to_wake) = (Vec::new(), Vec::new());
        for Step { index, hops, next } in &group {
            let result = next.as_ref().map_err(Clone::clone).and_then(|next| {
                if let Some(next) = next
                    && written.next().expect("a result for each row")?
                {
                    match next.status() {
                        Status::Pending => to_wake.push((next, hops + 1)),
                        Status::Delivered => self.services.metrics.count("Delivered", 1),
                        Status::Failed => self.services.metrics.count("Failed", 1),
                    }
                }
                Ok(())
            });
            results.push((*index, result));
        }
        self.services.wake_each(&to_wake).await;
        results
    }
}
