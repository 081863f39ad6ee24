//! The partitions of the due index.

use std::fmt;

use surehook_core::subscription::health::Health;
use surehook_core::value::ids::{DeliveryId, HoldId, Seq};

/// How many shards of the due index the rows are divided among, since an index partition takes only 1,000 writes a
/// second. The number may be raised, but never lowered.
///
/// The rows of sharded accounts have as many shards again, so that a busy account's backlog holds up no quiet account's
/// rows.
pub(crate) const DELIVERY_SHARDS: u8 = 16;

/// One partition of the due index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shard {
    /// Deliveries that wait, and the deliveries and events that are to lose an event's data.
    Deliveries(u8),
    /// The accounts' hours that are to be counted, and the markers of format 3.
    Hours,
    /// Subscriptions that are owed a health check, a notice, a trim or a look at their gap.
    Chores,
    /// Jobs. They can run for long, so they are kept apart from the chores.
    Jobs,
    /// Every subscription that is failing, or off. Such a subscription has its chores here, so that being listed costs
    /// no write.
    Unhealthy(Health),
    /// Items with notices that have yet to be flushed to the operator. Only a stack with a notice account reads these
    /// shards.
    Notices(u8),
    /// The deliveries that are parked under one hold. Only that hold's job reads these shards.
    Held { hold: u64, shard: u8 },
}

impl Shard {
    /// Returns the shards that every sweep reads.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::delivery_shards().chain(Self::of_subscriptions()).chain([Self::Jobs, Self::Hours])
    }

    pub fn of_subscriptions() -> [Self; 3] {
        [Self::Unhealthy(Health::Failing), Self::Unhealthy(Health::Off), Self::Chores]
    }

    pub fn notice_shards() -> impl Iterator<Item = Self> {
        (0..DELIVERY_SHARDS).map(Self::Notices)
    }

    pub fn delivery_shards() -> impl Iterator<Item = Self> {
        (0..2 * DELIVERY_SHARDS).map(Self::Deliveries)
    }

    /// Returns the shard of a row that is not parked.
    pub(crate) fn of(id: &DeliveryId) -> Self {
        let shard = (random_byte(id.seq.as_str()) ^ random_byte(id.subscription_uid.as_str())) % DELIVERY_SHARDS;
        Self::Deliveries(if id.seq.is_sharded() { DELIVERY_SHARDS + shard } else { shard })
    }

    /// Returns the shard of an event whose data is to be removed.
    pub(crate) fn of_event(seq: &Seq) -> Self {
        Self::Deliveries(random_byte(seq.as_str()) % DELIVERY_SHARDS)
    }

    /// Returns the shard of a row that is parked under `hold`. The subscription picks the shard, so that a release does
    /// not put everyone behind one long backlog.
    pub(crate) fn of_held(hold: &HoldId, id: &DeliveryId) -> Self {
        Self::Held { hold: hold.number(), shard: random_byte(id.subscription_uid.as_str()) % DELIVERY_SHARDS }
    }

    pub(crate) fn of_notice(random_hex: &str) -> Self {
        Self::Notices(random_byte(random_hex) % DELIVERY_SHARDS)
    }
}

/// Returns an evenly distributed byte from an id in hex. It mixes the id's last two bytes, since the very last byte of
/// a seq is mostly flags.
fn random_byte(hex: &str) -> u8 {
    let [high, low] = u16::from_str_radix(&hex[hex.len() - 4..], 16).expect("checked to be hex").to_be_bytes();
    high ^ low
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deliveries(shard) => write!(f, "d{shard}"),
            Self::Hours => f.write_str("markers"),
            Self::Chores => f.write_str("chores"),
            Self::Jobs => f.write_str("jobs"),
            Self::Unhealthy(Health::Failing) => f.write_str("failing"),
            Self::Unhealthy(Health::Off) => f.write_str("off"),
            Self::Notices(shard) => write!(f, "n{shard}"),
            Self::Held { hold, shard } => write!(f, "h{hold:016x}#{shard}"),
        }
    }
}
