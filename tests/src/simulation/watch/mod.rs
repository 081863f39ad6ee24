//! Sees each change of the sending side's table and each wake message as it happens.

mod audit;
pub(super) mod duplicates;
pub(super) mod ledger;
pub(super) mod made;
mod row;
pub(super) mod stand_ins;
mod steered;
