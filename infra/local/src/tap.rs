//! Every call that would go to AWS passes here, to be counted as AWS would bill it and, in tests,
//! to be made to fail.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::Serialize;
use surehook_store::error::{Error, Result};
use surehook_store::queue::{MAX_BATCH, Message, Queue};

const MAX_REQUEST_BYTES: usize = 1024 * 1024;
/// SQS bills a request for each 64 KB of it.
const QUEUE_CHUNK_BYTES: usize = 64 * 1024;

#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The calling function, such as `sender`.
    pub function: &'a str,
    /// AWS's name for it, such as `PutItem`, `SendMessageBatch` or `SendEmail`.
    pub operation: &'a str,
    pub body: &'a str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It is not done, and fails for good.
    Before,
    /// It is done, but fails.
    After,
    /// It is done, and done again, as when the SDK misses the answer.
    Twice,
    /// A message is not sent, but seems to be.
    Lost,
    /// A write to the table is refused, because a transaction holds its item.
    Conflict,
    /// A call to the table is refused for its rate. The SDK tries it again.
    Throttled,
}

#[async_trait]
pub trait Interference: Send + Sync {
    /// Runs before each call, and may hold it up.
    async fn before(&self, call: Call<'_>) -> Option<Fault>;

    /// If a batch of messages or statements is to fail in part, how many of them go. The statement
    /// after those is carried out, but fails.
    fn cuts_short(&self, _call: Call<'_>) -> Option<usize> {
        None
    }

    /// Sees the read or write units of each call, with those of the index, just before `answered` would.
    fn billed(&self, _call: Call<'_>, _units: f64) {}

    /// Sees each call that the table has carried out, in that order, and may change its reply.
    /// Of a batch of statements it sees each alone.
    fn answered(&self, _call: Call<'_>, _reply: &mut String) {}
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub(crate) struct Usage {
    pub write_units: f64,
    pub read_units: f64,
    pub queue_requests: u64,
    pub invocations: u64,
}

pub(crate) struct Tap {
    interference: Option<Arc<dyn Interference>>,
    usage: Mutex<Usage>,
}

impl Tap {
    pub(crate) fn new(interference: Option<Arc<dyn Interference>>) -> Self {
        Self { interference, usage: Mutex::default() }
    }

    pub(crate) fn bill<T>(&self, add: impl FnOnce(&mut Usage) -> T) -> T {
        add(&mut self.usage.lock().expect("never poisoned"))
    }

    pub(crate) fn bill_units(&self, call: Call<'_>, is_write: bool, units: f64) {
        if call.function != "setup" {
            self.bill(|usage| *if is_write { &mut usage.write_units } else { &mut usage.read_units } += units);
            self.interference.iter().for_each(|interference| interference.billed(call, units));
        }
    }

    pub(crate) fn answered(&self, call: Call<'_>, reply: &mut String) {
        if let Some(interference) = self.interference.as_ref().filter(|_| call.function != "setup") {
            interference.answered(call, reply);
        }
    }

    /// How many of a batch of `size` go, if not all.
    pub(crate) fn cuts_short(&self, call: Call<'_>, size: usize) -> Option<usize> {
        Some(self.interference.as_ref()?.cuts_short(call)? % size)
    }

    /// Runs `work` as often as the fault says, if there is one. An error is the fault that makes it fail.
    pub(crate) async fn pass<T: Default, F: Future<Output = T>>(
        &self,
        call: Call<'_>,
        work: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let fault = match &self.interference {
            Some(interference) if call.function != "setup" => interference.before(call).await,
            _ => None,
        };
        if matches!(fault, Some(Fault::After | Fault::Twice)) {
            work().await;
        }
        match fault {
            None | Some(Fault::Twice) => Ok(work().await),
            Some(Fault::Lost) => Ok(T::default()),
            Some(fault) => Err(fault),
        }
    }

    /// [`pass`](Self::pass) for work that has no reply.
    pub(crate) async fn attempt(
        &self,
        doing: &'static str,
        call: Call<'_>,
        work: impl Fn() -> anyhow::Result<()>,
    ) -> Result<()> {
        match self.pass(call, || async { work().err() }).await {
            Ok(None) => Ok(()),
            Ok(Some(error)) => Err(Error::new(doing, format!("{error:#}"))),
            Err(_) => Err(Error::new(doing, "a fault was injected")),
        }
    }

    pub(crate) fn queue(self: &Arc<Self>, queue: Arc<dyn Holder>, function: &'static str) -> Arc<dyn Queue> {
        Arc::new(TappedQueue { tap: self.clone(), queue, function })
    }
}

/// Where the messages of a queue are kept.
pub(crate) trait Holder: Send + Sync {
    fn hold(&self, messages: &[Message]) -> anyhow::Result<()>;
}

struct TappedQueue {
    tap: Arc<Tap>,
    queue: Arc<dyn Holder>,
    function: &'static str,
}

#[async_trait]
impl Queue for TappedQueue {
    async fn send(&self, messages: &[Message]) -> Result<()> {
        check(messages).map_err(|why| Error::new("send to the queue", why))?;
        let body = messages.iter().map(|message| message.body.as_str()).collect::<Vec<_>>().join("\n");
        self.tap.bill(|usage| usage.queue_requests += body.len().div_ceil(QUEUE_CHUNK_BYTES) as u64);
        let call = Call { function: self.function, operation: "SendMessageBatch", body: &body };
        let Some(kept) = self.tap.cuts_short(call, messages.len()) else {
            return self.tap.attempt("send to the queue", call, || self.queue.hold(messages)).await;
        };
        _ = self.queue.hold(&messages[..kept]);
        Err(Error::new("send to the queue", "a fault was injected"))
    }
}

/// Refuses what SQS refuses. A delay cannot be too long, by its type.
fn check(messages: &[Message]) -> Result<(), &'static str> {
    let is_allowed = |c: char| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    if !(1..=MAX_BATCH).contains(&messages.len()) {
        Err("a batch holds 1 to 10 messages")
    } else if messages.iter().map(|message| message.body.len()).sum::<usize>() > MAX_REQUEST_BYTES {
        Err("a batch holds at most 1 MiB")
    } else if messages.iter().any(|message| message.body.is_empty() || !message.body.chars().all(is_allowed)) {
        Err("a message is empty, or has a character that SQS refuses")
    } else {
        Ok(())
    }
}
