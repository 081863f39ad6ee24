//! Sending deliveries, and storing every change of a delivery's row.
//!
//! # Vocabulary
//!
//! - A *row* is a stored delivery. An *attempt* is one request to its endpoint.
//! - A *wake message* on the queue says only "look at this row now". The row and the message carry a *wake number*, and
//!   a message whose number is not the row's is ignored. Its *hops* count the messages that led to it.
//! - A *step* is one change of a row, such as recording an attempt. Its *effects* are the other writes and the message
//!   that must go with it. To *commit* a step is to store the row and carry out the effects.
//! - The *due index* lists waiting rows by time. From it the sweeper *rescues* an overdue row, with another message.
//! - A subscription's *failure clock* says since when its attempts have been failing. After a time-out it *rests*
//!   briefly.
//! - A subscription's *gap* is the stretch of time in which it may be missing events.
//! - An *archive* holds a row's earlier attempts, stored apart to keep the row small.
//! - A *fault* is an error of Surehook's own, and makes the message come again. An endpoint's failure is a result
//!   instead.
//!
//! # Flow of a batch of wake messages
//!
//! 1. [`batch`] reads the rows, and plans for each: an attempt, a step without an attempt, or nothing. The messages for
//!    one subscription share a `batch_subscription`.
//! 2. `attempt` renders and signs the payload, and sends it through the [`transport`]. Before that it gets an OAuth2
//!    [`token`] if one is needed, asks `pacing` about the rate limit, and checks the holds and recalls.
//! 3. `health` stores on the subscription what the attempt means for its failure clock.
//! 4. `record` gathers the steps that are ready, and `commit` stores them and sends the rows' next messages.
//!
//! # Other ways in
//!
//! - The sweeper uses [`lookahead`] for long retries, `wake` for rows that have fallen due, and `marker` for the rows
//!   that a marker of format 3 stands for.
//! - [`manual`] retries or cancels one delivery on request.
//! - [`requeue`] refills the local queue after a restart.

mod attempt;
pub mod batch;
mod batch_subscription;
pub(crate) mod commit;
mod health;
pub mod lookahead;
pub mod manual;
pub(crate) mod marker;
mod pacing;
mod record;
pub mod requeue;
pub mod token;
pub mod transport;
pub(crate) mod wake;
