//! Sending deliveries. For each wake message, [`batch`] makes the attempt if it is due.
//! Every change of a row, by the sender or by anyone else, is stored through [`commit`].

mod attempt;
pub mod batch;
pub(crate) mod commit;
mod health;
pub mod manual;
pub(crate) mod marker;
mod pacing;
mod record;
pub mod requeue;
mod target;
pub mod token;
pub mod transport;
pub(crate) mod wake;
