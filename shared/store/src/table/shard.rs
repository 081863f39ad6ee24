//! The partitions of the due index.

use std::fmt;

use surehook_core::subscription::health::Health;
use surehook_core::value::ids::{DeliveryId, HoldId, Seq};

/// An index partition takes 1,000 writes a second. Spread rows have as many shards again, so that a busy
/// account's backlog stands before no quiet account's rows. It may only grow.
pub(crate) const DELIVERY_SHARDS: u8 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shard {
    /// Deliveries that wait, and the deliveries and events that are to lose an event's data.
    Deliveries(u8),
    Markers,
    /// Subscriptions that are owed a health check, a notice, a trim or a look at their gap.
    Chores,
    /// Jobs can be long, so they stand apart from the chores.
    Jobs,
    /// Every subscription that is failing, or off. They have their chores here, so that being listed costs no write.
    Unhealthy(Health),
    /// What the operator has yet to be told. Only a stack with a notice account reads these.
    Notices(u8),
    /// The deliveries that are parked under one hold. Only that hold's job reads these.
    Held {
        hold: u64,
        shard: u8,
    },
}

impl Shard {
    /// Those that every sweep reads.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::of_deliveries().chain(Self::of_subscriptions()).chain([Self::Jobs, Self::Markers])
    }

    pub fn of_subscriptions() -> [Self; 3] {
        [Self::Unhealthy(Health::Failing), Self::Unhealthy(Health::Off), Self::Chores]
    }

    pub fn of_notices() -> impl Iterator<Item = Self> {
        (0..DELIVERY_SHARDS).map(Self::Notices)
    }

    pub fn of_deliveries() -> impl Iterator<Item = Self> {
        (0..2 * DELIVERY_SHARDS).map(Self::Deliveries)
    }

    pub(crate) fn of(id: &DeliveryId) -> Self {
        let shard = (random_byte(id.seq.as_str()) ^ random_byte(id.subscription.as_str())) % DELIVERY_SHARDS;
        Self::Deliveries(if id.seq.is_sharded() { DELIVERY_SHARDS + shard } else { shard })
    }

    pub(crate) fn of_event(seq: &Seq) -> Self {
        Self::Deliveries(random_byte(seq.as_str()) % DELIVERY_SHARDS)
    }

    /// By subscription, so that a release does not put everyone behind one long backlog.
    pub(crate) fn of_held(hold: &HoldId, id: &DeliveryId) -> Self {
        Self::Held { hold: hold.number(), shard: random_byte(id.subscription.as_str()) % DELIVERY_SHARDS }
    }

    pub(crate) fn of_notice(random_hex: &str) -> Self {
        Self::Notices(random_byte(random_hex) % DELIVERY_SHARDS)
    }
}

/// From its last two bytes, since a seq's very last is mostly flags.
fn random_byte(hex: &str) -> u8 {
    let [high, low] = u16::from_str_radix(&hex[hex.len() - 4..], 16).expect("checked to be hex").to_be_bytes();
    high ^ low
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deliveries(shard) => write!(f, "d{shard}"),
            Self::Markers => f.write_str("markers"),
            Self::Chores => f.write_str("chores"),
            Self::Jobs => f.write_str("jobs"),
            Self::Unhealthy(Health::Failing) => f.write_str("failing"),
            Self::Unhealthy(Health::Off) => f.write_str("off"),
            Self::Notices(shard) => write!(f, "n{shard}"),
            Self::Held { hold, shard } => write!(f, "h{hold:016x}#{shard}"),
        }
    }
}
