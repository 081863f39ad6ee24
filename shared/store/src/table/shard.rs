//! The partitions of the due index.

use std::fmt;

use surehook_core::ids::DeliveryId;

/// An index partition takes 1,000 writes a second, and a delivery makes two. It may only grow.
const DELIVERY_SHARDS: u8 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shard {
    Deliveries(u8),
    /// Subscriptions that are owed a health check, a notice or a trim.
    Chores,
    /// Replays and erasures. They can be long, so they stand apart from the chores.
    Jobs,
}

impl Shard {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::of_deliveries().chain([Self::Chores, Self::Jobs])
    }

    pub fn of_deliveries() -> impl Iterator<Item = Self> {
        (0..DELIVERY_SHARDS).map(Self::Deliveries)
    }

    pub(super) fn of(id: &DeliveryId) -> Self {
        let last_byte = |hex: &str| u8::from_str_radix(&hex[hex.len() - 2..], 16).expect("checked to be hex");
        Self::Deliveries((last_byte(id.seq.as_str()) ^ last_byte(id.subscription.as_str())) % DELIVERY_SHARDS)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deliveries(shard) => write!(f, "d{shard}"),
            Self::Chores => f.write_str("chores"),
            Self::Jobs => f.write_str("jobs"),
        }
    }
}
