//! The embedded database's thread. It takes a few pieces of work at a time, from each invocation in turn,
//! so that one with many calls or large batches does not hold up the others, as it would not on DynamoDB.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};

use surehook_store::queue::MAX_BATCH;
use tokio::sync::oneshot;
use tokio::task::Id;

/// A sender's batch is recorded in one turn. With a turn for each of its rows, publishers would outrun the senders.
const PIECES_A_TURN: usize = MAX_BATCH;

/// Takes one turn, and tells whether more are left.
type Job = Box<dyn FnMut() -> bool + Send>;

/// The thread ends with the last clone.
#[derive(Clone)]
pub(crate) struct Turns(Sender<(Option<Id>, Job)>);

impl Turns {
    pub(crate) fn start() -> std::io::Result<Self> {
        let (sender, receiver) = channel();
        std::thread::Builder::new().name("database".into()).spawn(move || serve(&receiver))?;
        Ok(Self(sender))
    }

    pub(crate) async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.run_each(std::iter::once_with(work)).await.pop().expect("one piece")
    }

    /// Makes `pieces` in as many turns as they need. Each invocation is one task.
    pub(crate) async fn run_each<T: Send + 'static>(
        &self,
        mut pieces: impl ExactSizeIterator<Item = T> + Send + 'static,
    ) -> Vec<T> {
        let (answer, answered) = oneshot::channel();
        let mut under_way = Some((answer, Vec::new()));
        let job = move || {
            if let Some((answer, mut made)) = under_way.take().filter(|(answer, _)| !answer.is_closed()) {
                made.extend(pieces.by_ref().take(PIECES_A_TURN));
                match pieces.len() {
                    0 => drop(answer.send(made)),
                    _ => under_way = Some((answer, made)),
                }
            }
            under_way.is_some()
        };
        _ = self.0.send((tokio::task::try_id(), Box::new(job)));
        answered.await.expect("the engine does not panic")
    }
}

fn serve(calls: &Receiver<(Option<Id>, Job)>) {
    let mut lanes: VecDeque<(Option<Id>, VecDeque<Job>)> = VecDeque::new();
    loop {
        let awaited = lanes.is_empty().then(|| calls.recv().ok()).flatten();
        for (task, job) in awaited.into_iter().chain(calls.try_iter()) {
            match lanes.iter_mut().find(|(other, _)| *other == task) {
                Some((_, jobs)) => jobs.push_back(job),
                None => lanes.push_back((task, [job].into())),
            }
        }
        let Some((task, mut jobs)) = lanes.pop_front() else { return };
        if !jobs[0]() {
            jobs.pop_front();
        }
        if !jobs.is_empty() {
            lanes.push_back((task, jobs));
        }
    }
}
