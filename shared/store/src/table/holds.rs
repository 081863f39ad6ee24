//! Holds, what a sender knows of them, and the deliveries that are parked under one.

use std::sync::Arc;
use std::time::Duration;

use surehook_core::delivery::Delivery;
use surehook_core::hold::{Hold, Pass, Place, TAKES_EFFECT};
use surehook_core::ids::HoldId;
use surehook_core::time::{Time, days, seconds};
use tokio::sync::Mutex;

use super::item::{Attributes, Key, number, number_in, text};
use super::operator::NO_TENANT;
use super::shard::DELIVERY_SHARDS;
use super::{Item, Shard, Stored, Table};
use crate::clock::Clock;
use crate::{Error, Result};

pub(super) const PREFIX: &str = "hold#";
/// Those whose jobs are over. Senders do not read them, but health checks do.
const PAST_PREFIX: &str = "past#";
const PAST_KEPT: Duration = days(365);
/// Counted from the start of the read. The rest of [`TAKES_EFFECT`] is for the attempt to get going.
const GOOD_FOR: Duration = TAKES_EFFECT.saturating_sub(seconds(2));

/// The holds as this instance last read them, and when it began to.
pub(super) type KnownHolds = Mutex<Option<(Time, Arc<[Hold]>)>>;

fn holds_partition() -> String {
    format!("holds#{NO_TENANT}")
}

impl Item for Hold {
    fn key(&self) -> Key {
        let prefix = if self.due_at.is_some() { PREFIX } else { PAST_PREFIX };
        Key { pk: holds_partition(), sk: format!("{prefix}{}", self.id) }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at?))
    }

    fn expires(&self) -> Option<Time> {
        self.lifted_at.filter(|_| self.due_at.is_none()).map(|at| at + PAST_KEPT)
    }
}

/// No key holds a space.
fn cursor_of(entry: &Attributes) -> String {
    let Key { pk, sk } = Key::of(entry);
    format!("{} {pk} {sk}", number_in(entry, "sweep").unwrap_or(0))
}

fn entry_at(shard: Shard, cursor: &str) -> Option<Attributes> {
    let [sweep, pk, sk] = cursor.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let mut entry = Key { pk: pk.to_owned(), sk: sk.to_owned() }.attributes();
    entry.extend([("due".into(), text(shard)), ("sweep".into(), number(sweep.parse::<u64>().ok()?))]);
    Some(entry)
}

impl Table {
    pub async fn hold(&self, id: &HoldId) -> Result<Option<Stored<Hold>>> {
        self.get(&Key { pk: holds_partition(), sk: format!("{PREFIX}{id}") }).await
    }

    /// Those that are on, in the order of their ids.
    pub async fn holds(&self) -> Result<Vec<Hold>> {
        let all = self.walk_prefix::<Hold>(holds_partition(), PREFIX).take(usize::MAX).await?;
        Ok(all.into_iter().map(Stored::into_inner).filter(Hold::is_on).collect())
    }

    /// The same, as they were a few seconds ago at most.
    pub async fn recent_holds(&self, clock: &dyn Clock) -> Result<Arc<[Hold]>> {
        let (mut known, mut reads) = (self.known_holds.lock().await, 0);
        loop {
            let now = clock.now();
            if let Some((_, holds)) = known.as_ref().filter(|(at, _)| (*at..*at + GOOD_FOR).contains(&now)) {
                return Ok(holds.clone());
            }
            if reads == 2 {
                return Err(Error::new("read the holds", "the table is too slow for them to be up to date"));
            }
            (*known, reads) = (Some((now, self.holds().await?.into())), reads + 1);
        }
    }

    /// Those that are on, and those that were lifted in the last year.
    pub async fn holds_and_past_ones(&self) -> Result<Vec<Hold>> {
        let all = self.walk::<Hold>(holds_partition(), "!", "~").take(usize::MAX).await?;
        Ok(all.into_iter().map(Stored::into_inner).collect())
    }

    /// False if another call changed it first.
    pub async fn save_hold(&self, old: &Stored<Hold>, new: &Hold) -> Result<bool> {
        if new.due_at.is_some() {
            return Ok(self.replace(old, new).await?.is_some());
        }
        self.put(new).await?;
        self.delete(&**old).await.map(|()| true)
    }

    pub fn new_pass(&self, began: Time) -> Pass {
        let places = (0..DELIVERY_SHARDS).map(|shard| Place { shard, after: None }).collect();
        Pass { began, places, has_left_some: false, released: 0 }
    }

    /// How many rows are parked under `hold`, counting up to about `most`, and whether that is all of them.
    pub async fn count_parked(&self, hold: &HoldId, most: usize) -> Result<(usize, bool)> {
        let each = most.div_ceil(DELIVERY_SHARDS.into()) as i32;
        let read =
            |shard| self.due_entries(Shard::Held { hold: hold.number(), shard }, Time::MIN..=Time::MAX, None, each);
        let pages = futures::future::try_join_all((0..DELIVERY_SHARDS).map(read)).await?;
        Ok((pages.iter().map(|(entries, _)| entries.len()).sum(), pages.iter().all(|(_, next)| next.is_none())))
    }

    /// Up to `most` of the rows at `place` that are parked under `hold`, and become too old by `until`.
    /// With them comes the next place, unless these are the last.
    pub async fn parked(
        &self,
        hold: &HoldId,
        place: &Place,
        until: Time,
        most: usize,
    ) -> Result<(Vec<Stored<Delivery>>, Option<Place>)> {
        let shard = Shard::Held { hold: hold.number(), shard: place.shard };
        let start = place.after.as_ref().and_then(|cursor| entry_at(shard, cursor));
        let (entries, next) = self.due_entries(shard, Time::MIN..=until, start, most as i32).await?;
        let keys: Vec<Key> = entries.iter().map(Key::of).collect();
        let fetched = self.fetch(keys.clone()).await?;
        let rows = keys.iter().filter_map(|key| fetched.readable::<Delivery>(key));
        let next = next.map(|entry| Place { shard: place.shard, after: Some(cursor_of(&entry)) });
        Ok((rows.filter(|row| row.held_by() == Some(hold)).collect(), next))
    }
}
