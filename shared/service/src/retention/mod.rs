//! Removing what may no longer be kept: by a trim, an expiry, a purge or an erasure.

pub(crate) mod change;
mod erase;
pub(crate) mod expire;
mod purge;
pub(crate) mod trim;
