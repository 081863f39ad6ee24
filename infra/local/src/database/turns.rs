//! The embedded database's thread, with fair scheduling. It gives each invocation a turn of a few operations. So an
//! invocation with many calls or large batches does not hold up the others, just as on DynamoDB.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};

use surehook_store::queue::MAX_BATCH;
use tokio::sync::oneshot;
use tokio::task::Id;

/// Enough to record a sender's whole batch in one turn. If each row took a turn of its own, publishers would outrun the
/// senders.
const OPERATIONS_PER_TURN: usize = MAX_BATCH;

/// Work for the database's thread. Each call takes one turn, and returns whether any work is left.
type DatabaseWork = Box<dyn FnMut() -> bool + Send>;

/// A handle on the database's thread. The thread ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Turns(Sender<(Option<Id>, DatabaseWork)>);

impl Turns {
    pub(crate) fn start() -> std::io::Result<Self> {
        let (sender, receiver) = channel();
        std::thread::Builder::new().name("database".into()).spawn(move || serve(&receiver))?;
        Ok(Self(sender))
    }

    /// Runs `work` on the database's thread, in the current task's next turn.
    pub(crate) async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.run_each(std::iter::once_with(work)).await.pop().expect("one piece")
    }

    /// Evaluates the lazy iterator `operations` on the database's thread, in as many turns as it needs, and returns the
    /// results. Turns are shared out by Tokio task, since each invocation is one task.
    pub(crate) async fn run_each<T: Send + 'static>(
        &self,
        mut operations: impl ExactSizeIterator<Item = T> + Send + 'static,
    ) -> Vec<T> {
        let (sender, receiver) = oneshot::channel();
        let mut unfinished = Some((sender, Vec::new()));
        let work = move || {
            let Some((sender, mut results)) = unfinished.take() else { return false };
            // The caller has been dropped, so the remaining operations are skipped.
            if sender.is_closed() {
                return false;
            }
            results.extend(operations.by_ref().take(OPERATIONS_PER_TURN));
            match operations.len() {
                0 => _ = sender.send(results),
                _ => unfinished = Some((sender, results)),
            }
            unfinished.is_some()
        };

        _ = self.0.send((tokio::task::try_id(), Box::new(work)));
        receiver.await.expect("the engine does not panic")
    }
}

/// The thread's loop: keeps a queue of work for each task, and gives the tasks a turn each, round-robin.
fn serve(incoming: &Receiver<(Option<Id>, DatabaseWork)>) {
    let mut queues: VecDeque<(Option<Id>, VecDeque<DatabaseWork>)> = VecDeque::new();
    loop {
        // Block only when there is nothing to do.
        let awaited = if queues.is_empty() { incoming.recv().ok() } else { None };
        for (task, work) in awaited.into_iter().chain(incoming.try_iter()) {
            match queues.iter_mut().find(|(other, _)| *other == task) {
                Some((_, queue)) => queue.push_back(work),
                None => queues.push_back((task, [work].into())),
            }
        }

        let Some((task, mut queue)) = queues.pop_front() else { return };
        let has_work_left = queue[0]();
        if !has_work_left {
            queue.pop_front();
        }
        if !queue.is_empty() {
            queues.push_back((task, queue));
        }
    }
}
