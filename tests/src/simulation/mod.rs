//! The real handlers and use cases under faults, on one thread and on paused time.
//!
//! A *run* follows from its *seed* alone: what users do, how long each call takes, which faults strike, and every id.
//!
//! - `mix` draws a run's features and fault rates from its seed.
//! - `cloud` stands in for Lambda, DynamoDB, SQS and the internet, and makes them fail.
//! - `stack` is Surehook's functions, deployed on that cloud in several instances each.
//! - `story` is what users do to the stack, and what must hold once it has all run its course.
//! - `watch` sees every write and every message as it happens, for what must never happen.
//! - `report` hashes a run's calls, and writes its timeline.
//! - `run` and `seeds` run one seed, and many.

mod cloud;
mod fields;
mod mix;
mod report;
mod run;
mod seeds;
mod stack;
mod story;
mod watch;

pub use cloud::database_without_faults;
pub use mix::Backend;
pub use run::{Outcome, Simulation};
pub use seeds::main;
pub use stack::release::{Release, Resources, StartRelease};
