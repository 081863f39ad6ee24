//! Telling people what happened: the operator through each item's outbox, and an account when its subscription is
//! turned off.

pub(crate) mod disabled;
pub(crate) mod flush;
mod letter;
pub(crate) mod outbox;
