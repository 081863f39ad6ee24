//! New ids and secrets.

use serde::{Deserialize, Serialize};
use surehook_core::render::secret::Secret;
use surehook_core::value::ids::{Seq, Tenant, Uid};
use surehook_core::value::time::Time;

use crate::entropy;

/// The ids and secrets that one call may need for the thing that it creates. A call that runs twice with the same
/// `NewIds` creates only one thing.
#[derive(Clone, Serialize, Deserialize)]
pub struct NewIds {
    pub seq: Seq,
    pub uid: Uid,
    pub token: String,
    pub secret: Secret,
    /// Whether an earlier try at the call used these ids too.
    #[serde(skip)]
    pub is_repeat: bool,
}

pub fn ids(now: Time) -> NewIds {
    NewIds { seq: seq(now), uid: uid(), token: token(), secret: secret(), is_repeat: false }
}

pub fn tenant() -> Tenant {
    Tenant::from_random(entropy::random())
}

pub fn uid() -> Uid {
    Uid::from_random(entropy::random())
}

pub fn secret() -> Secret {
    Secret::from_random(entropy::random())
}

/// Returns 192 random bits, in hex.
pub fn token() -> String {
    hex::encode(entropy::random::<[u8; 24]>())
}

/// Returns a new seq for `now`. Seqs rise within an instance, so the events of a batch keep their order within one
/// millisecond.
pub fn seq(now: Time) -> Seq {
    Seq::counted(now, entropy::rising_count())
}
