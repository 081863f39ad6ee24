//! Rate limits. They are kept in the table so that they hold across Lambda instances.

use std::time::Duration;

use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue};
use surehook_core::ids::{Seq, Tenant, Uid};
use surehook_core::time::{Time, hours, minutes};

use super::accounts::tenant_partition;
use super::item::{Attributes, Key, counter_version, new_stamp, number, number_in, text, ttl};
use super::{TRIES, Table};
use crate::{Error, Result};

const HOUR: Duration = hours(1);

/// Where a limit stands after a request.
#[derive(Debug, Clone, Copy)]
pub struct Quota {
    pub allowed: bool,
    pub limit: u32,
    pub remaining: u32,
    /// When a slot next frees.
    pub reset_at: Time,
}

/// A slot that was taken, which can be given back.
pub struct Slot {
    key: Key,
    mark: String,
}

/// The uses in a window, oldest first. Each is `MILLIS-RANDOM`, so adding it twice is harmless.
fn uses_in(item: &Attributes) -> Vec<(Time, String)> {
    let marks = item.get("uses").and_then(|uses| uses.as_ss().ok()).into_iter().flatten();
    let timed = |mark: &String| Some((Time::from_millis(mark.split('-').next()?.parse().ok()?), mark.clone()));
    let mut uses: Vec<_> = marks.filter_map(timed).collect();
    uses.sort();
    uses
}

impl Table {
    pub(super) fn update(&self, key: &Key) -> UpdateItemFluentBuilder {
        self.client.update_item().table_name(&self.name).set_key(Some(key.attributes()))
    }

    /// The item after the update, or `None` if its condition did not hold.
    pub(super) async fn updated(&self, update: UpdateItemFluentBuilder) -> Result<Option<Attributes>> {
        let reply = self.unless_refused(|| update.clone().return_values(ReturnValue::AllNew).send()).await?;
        Ok(reply.map(|reply| reply.attributes.unwrap_or_default()))
    }

    /// Adds to a window's counter, or else opens the window. `None` if neither condition held.
    pub(super) async fn add_or_open(
        &self,
        add: UpdateItemFluentBuilder,
        open: UpdateItemFluentBuilder,
    ) -> Result<Option<Attributes>> {
        // The second `add` is for when another call opened the window first.
        for update in [add.clone(), open, add] {
            if let Some(item) = self.updated(update).await? {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }

    /// Takes one of the `limit` slots of the window `name`, each free again `length` after its use. One `call` takes
    /// one slot, however often it asks.
    pub async fn take_slot(
        &self,
        tenant: &Tenant,
        name: &str,
        limit: u32,
        length: Duration,
        call: &Seq,
        now: Time,
    ) -> Result<(Quota, Slot)> {
        let key = Key { pk: tenant_partition(tenant), sk: format!("limit#{name}") };
        let mark = format!("{}-{}", call.time().millis(), &call.as_str()[12..]);
        for _ in 0..TRIES {
            let take = (self.update(&key).update_expression("SET v = :v, #ttl = :ttl ADD uses :marks"))
                .condition_expression("attribute_not_exists(uses) OR size(uses) < :limit OR contains(uses, :mark)")
                .expression_attribute_names("#ttl", "ttl")
                .expression_attribute_values(":v", counter_version())
                .expression_attribute_values(":ttl", ttl(now + 2 * length))
                .expression_attribute_values(":marks", AttributeValue::Ss(vec![mark.clone()]))
                .expression_attribute_values(":mark", text(&mark))
                .expression_attribute_values(":limit", number(limit));
            let (allowed, item) = match self.updated(take).await? {
                Some(item) => (true, item),
                None => (false, self.get_attributes(&key).await?.unwrap_or_default()),
            };
            let (spent, live): (Vec<_>, Vec<_>) = uses_in(&item).into_iter().partition(|(at, _)| *at + length <= now);
            if allowed || live.len() >= limit as usize {
                // More are live than the limit if it was lowered.
                let next_free = live.get(live.len().saturating_sub(limit as usize)).map_or(now, |(at, _)| *at + length);
                let remaining = limit.saturating_sub(live.len() as u32);
                return Ok((Quota { allowed, limit, remaining, reset_at: next_free }, Slot { key, mark }));
            }
            self.remove_uses(&key, spent.into_iter().map(|(_, mark)| mark).collect()).await?;
        }
        Err(Error::new("count a request", "other calls kept changing the window"))
    }

    pub async fn give_back(&self, slot: Slot) -> Result<()> {
        self.remove_uses(&slot.key, vec![slot.mark]).await
    }

    async fn remove_uses(&self, key: &Key, marks: Vec<String>) -> Result<()> {
        if marks.is_empty() {
            return Ok(());
        }
        let remove = (self.update(key).update_expression("DELETE uses :marks"))
            .condition_expression("attribute_exists(pk)")
            .expression_attribute_values(":marks", AttributeValue::Ss(marks));
        self.updated(remove).await.map(drop)
    }

    /// Counts a request in `key`'s minute, which starts at its first request.
    pub async fn count_request(&self, tenant: &Tenant, key: &Uid, limit: u32, now: Time) -> Result<Quota> {
        let key = Key { pk: tenant_partition(tenant), sk: format!("limit#requests#{key}") };
        let (stamp, ends) = (text(new_stamp()), now + minutes(1));
        let update = || {
            let update = self.update(&key).expression_attribute_values(":now", number(now.millis()));
            update
                .expression_attribute_values(":stamp", stamp.clone())
                .expression_attribute_values(":one", number(1u32))
        };
        let add = (update().update_expression("SET stamp = :stamp ADD used :one"))
            .condition_expression("windowEnd > :now AND stamp <> :stamp");
        let open = (update()
            .update_expression("SET v = :v, stamp = :stamp, used = :one, windowEnd = :ends, #ttl = :ttl"))
        .condition_expression("attribute_not_exists(pk) OR windowEnd <= :now")
        .expression_attribute_names("#ttl", "ttl")
        .expression_attribute_values(":v", counter_version())
        .expression_attribute_values(":ends", number(ends.millis()))
        .expression_attribute_values(":ttl", ttl(ends + HOUR));
        // All are refused if the SDK repeated one that had succeeded.
        let item = match self.add_or_open(add, open).await? {
            Some(item) => item,
            None => self.get_attributes(&key).await?.unwrap_or_default(),
        };
        let used = number_in(&item, "used").unwrap_or(1) as u32;
        let reset_at = number_in(&item, "windowEnd").map_or(ends, Time::from_millis);
        Ok(Quota { allowed: used <= limit, limit, remaining: limit.saturating_sub(used), reset_at })
    }
}
