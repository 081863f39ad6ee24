//! The sums of the accounts' hours: each account's months, and each hour's total over all accounts. They belong to the
//! operator, so they outlast an account.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use surehook_core::account::Account;
use surehook_core::counts::account_hour::AccountHour;
use surehook_core::counts::hour::Hour;
use surehook_core::counts::month::{DailyCounts, HourlyUsage, Recount};
use surehook_core::counts::{Counts, KEPT_FOR, Usage};
use surehook_core::planted::is_bug_planted;
use surehook_core::value::ids::{AccountId, Tenant};
use surehook_core::value::time::{Time, days};

use crate::db::request::{Transacted, Write};
use crate::db::value::Key;
use crate::error::{Error, Result};
use crate::repo::account_hours::HourItem;
use crate::retry::Tries;
use crate::table::item::{Item, Stored};
use crate::table::read::Fetched;
use crate::table::write::{insertion, overwrite, replacement};
use crate::table::{Table, packed};

/// The most hours that one transaction stores. Each takes two of a transaction's 100 writes, and may have 50 KB.
const HOURS_PER_TRANSACTION: usize = 40;
const TOTALS_PARTITION: &str = "counts#all";
const TOTALS_PER_PAGE: usize = 2000;

/// One month of one account.
#[derive(Clone, Serialize, Deserialize)]
struct MonthItem {
    pk: String,
    sk: String,
    /// The month's first hour.
    month: Hour,
    #[serde(with = "packed")]
    days: DailyCounts,
    #[serde(with = "packed")]
    usage: HourlyUsage,
}

/// As much of a [`MonthItem`] as the list of usage needs.
#[derive(Clone, Serialize, Deserialize)]
struct MonthUsage {
    pk: String,
    sk: String,
    #[serde(with = "packed")]
    usage: HourlyUsage,
}

/// One hour of all accounts together.
#[derive(Clone, Serialize, Deserialize)]
struct TotalItem {
    hour: Hour,
    #[serde(with = "packed")]
    counts: Counts,
}

fn month_partition(month: Hour) -> String {
    format!("counts#{month}")
}

/// The key has the tenant too, since a new account can take a deleted one's id.
fn month_key(month: Hour, account: &AccountId, tenant: &Tenant) -> Key {
    Key { pk: month_partition(month), sk: format!("{account}#{tenant}") }
}

fn month_key_of(hour: &AccountHour) -> Key {
    month_key(hour.hour.first_of_month(), &hour.account, &hour.tenant)
}

fn total_key(hour: Hour) -> Key {
    Key { pk: TOTALS_PARTITION.into(), sk: hour.to_string() }
}

impl Item for MonthItem {
    const LATEST_FORMAT: u64 = 4;

    fn key(&self) -> Key {
        Key { pk: self.pk.clone(), sk: self.sk.clone() }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.month.first_of_next_month().start() + KEPT_FOR)
    }
}

impl Item for MonthUsage {
    const LATEST_FORMAT: u64 = MonthItem::LATEST_FORMAT;

    fn key(&self) -> Key {
        Key { pk: self.pk.clone(), sk: self.sk.clone() }
    }
}

impl Item for TotalItem {
    const LATEST_FORMAT: u64 = 4;

    fn key(&self) -> Key {
        total_key(self.hour)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.hour.start() + KEPT_FOR + days(1))
    }
}

/// An account's hour as it was read, and as a count has left it.
pub struct CountedHour {
    pub read: Stored<HourItem>,
    pub counted: AccountHour,
}

/// Stores each of `hours` together with what it changes in the sums, unless the hour has been written since it was
/// read. So no count is added twice, whatever crashes or overlaps. Returns how many hours were stored.
///
/// A month that cannot be read is an error, but only once the other accounts' hours are stored.
pub async fn save(table: &Table, hours: &[CountedHour]) -> Result<usize> {
    let mut stored = 0;
    let mut changing_sums = BTreeMap::<Hour, Vec<&CountedHour>>::new();
    let mut alone = Vec::new();
    for hour in hours {
        if (Recount { old: &hour.read.record(), new: &hour.counted }).changes_sums() {
            changing_sums.entry(hour.counted.hour).or_default().push(hour);
        } else {
            alone.push(hour);
        }
    }

    for written in table.write_each(&alone, &|hour| hour_write(hour)).await {
        stored += usize::from(written?);
    }
    // One after another, since two transactions that share an item would cancel each other.
    let mut damage = None;
    for group in changing_sums.values().flat_map(|same_hour| same_hour.chunks(HOURS_PER_TRANSACTION)) {
        stored += save_with_sums(table, group.to_vec(), &mut damage).await?;
    }
    damage.map_or(Ok(stored), Err)
}

fn hour_write(CountedHour { read, counted }: &CountedHour) -> Result<Write> {
    let new = HourItem::of(counted.clone());
    if is_bug_planted("an hour is stored over another count of it") {
        return overwrite(&new);
    }
    replacement(read, &read.next_version(new))
}

/// Stores the same hour of several accounts in one transaction, with their months and the hour's total. It leaves
/// out each whose month cannot be read, and notes why in `damage`.
async fn save_with_sums(table: &Table, mut group: Vec<&CountedHour>, damage: &mut Option<Error>) -> Result<usize> {
    let mut tries = Tries::to("store counts");
    while let Some(first) = group.first() {
        let hour = first.counted.hour;
        let keys = group.iter().map(|one| month_key_of(&one.counted)).chain([total_key(hour)]);
        let sums = table.fetch(keys.collect()).await?;

        let unreadable = |one: &CountedHour| sums.get::<MonthItem>(&month_key_of(&one.counted)).err();
        if let Some(error) = group.iter().find_map(|one| unreadable(one)) {
            group.retain(|one| unreadable(one).is_none());
            *damage = Some(error);
            continue;
        }

        let mut writes = group.iter().map(|one| hour_write(one)).collect::<Result<Vec<_>>>()?;
        writes.extend(sum_writes(&sums, hour, &group)?);
        match table.transact(writes).await? {
            Transacted::Done => break,
            Transacted::RefusedAt(index) if index < group.len() => group = still_as_read(table, group).await?,
            Transacted::RefusedAt(_) => {}
        }
        tries.lost().await?;
    }
    Ok(group.len())
}

/// Returns those of `group` that nothing has written since they were read.
async fn still_as_read<'h>(table: &Table, mut group: Vec<&'h CountedHour>) -> Result<Vec<&'h CountedHour>> {
    let current = table.fetch(group.iter().map(|one| one.read.key()).collect()).await?;
    group.retain(|one| current.readable::<HourItem>(&one.read.key()).is_some_and(|now| now.etag == one.read.etag));
    Ok(group)
}

/// Returns the writes that bring the `sums` of `hour` in line with `group`.
fn sum_writes(sums: &Fetched, hour: Hour, group: &[&CountedHour]) -> Result<Vec<Write>> {
    let mut writes = Vec::new();
    let old_total = sums.get::<TotalItem>(&total_key(hour))?;
    let mut total = old_total.as_deref().cloned().unwrap_or(TotalItem { hour, counts: Counts::default() });
    for CountedHour { read, counted } in group {
        let recount = Recount { old: &read.record(), new: counted };
        recount.apply_to(&mut total.counts);

        let Key { pk, sk } = month_key_of(counted);
        let empty = MonthItem { pk, sk, month: hour.first_of_month(), days: <_>::default(), usage: <_>::default() };
        let old_month = sums.get::<MonthItem>(&empty.key())?;
        let mut month = old_month.as_deref().cloned().unwrap_or(empty);
        month.days.apply(&recount);
        month.usage.set(hour, counted.usage());
        writes.push(insertion_or_replacement(old_month, month)?);
    }
    writes.push(insertion_or_replacement(old_total, total)?);
    Ok(writes)
}

fn insertion_or_replacement<T: Item>(old: Option<Stored<T>>, new: T) -> Result<Write> {
    match old {
        Some(old) => replacement(&old, &old.next_version(new)),
        None => insertion(&new),
    }
}

/// Returns the counts of each day of `account` in the months of `hours`, by the day's first hour.
pub async fn days_of(table: &Table, account: &Account, hours: &Range<Hour>) -> Result<Vec<(Hour, Counts)>> {
    let keys = hours.start.months_until(hours.end).map(|month| month_key(month, &account.id, &account.tenant));
    let months = table.get_all::<MonthItem>(keys.collect()).await?;
    Ok(months.into_iter().flat_map(|month| month.into_inner().days.0).collect())
}

/// Returns the counts of all accounts together, for each of `hours` that has any.
pub async fn totals(table: &Table, hours: &Range<Hour>) -> Result<Vec<(Hour, Counts)>> {
    let last = Hour(hours.end.0.saturating_sub(1));
    let query = table.query::<TotalItem>(TOTALS_PARTITION.into(), hours.start, last);
    let totals = query.in_pages_of(TOTALS_PER_PAGE).take(usize::MAX).await?;
    Ok(totals.into_iter().map(Stored::into_inner).map(|total| (total.hour, total.counts)).collect())
}

/// Returns the usage within `hours` of the accounts that have had the id `account`.
pub async fn usage_of(table: &Table, account: &AccountId, hours: &Range<Hour>) -> Result<Usage> {
    let mut usage = Usage::default();
    for month in hours.start.months_until(hours.end) {
        let mut items = table.query_prefix::<MonthUsage>(month_partition(month), &format!("{account}#"));
        while let Some(item) = items.next().await? {
            usage += item.usage.within(month, hours);
        }
    }
    Ok(usage)
}

/// Returns the usage within `hours` of the next accounts after `after` by id, and the id after which there may be more.
///
/// It examines at most `limit` accounts, and leaves out those without usage. Accounts that have had the same id are
/// added up.
pub async fn usage(
    table: &Table,
    hours: &Range<Hour>,
    after: Option<&AccountId>,
    limit: usize,
) -> Result<(Vec<(AccountId, Usage)>, Option<AccountId>)> {
    let reading = hours.start.months_until(hours.end).map(|month| usage_in_month(table, month, hours, after, limit));
    let mut by_account = BTreeMap::<AccountId, Usage>::new();
    for (account, usage) in try_join_all(Vec::from_iter(reading)).await?.into_iter().flatten() {
        *by_account.entry(account).or_default() += usage;
    }

    let has_more = by_account.len() > limit;
    let mut page = Vec::from_iter(by_account.into_iter().take(limit));
    let next = page.last().filter(|_| has_more).map(|(account, _)| account.clone());
    page.retain(|(_, usage)| *usage != Usage::default());
    Ok((page, next))
}

/// Returns the whole usage in one month of the first `limit` accounts after `after`, and some of the account after those.
async fn usage_in_month(
    table: &Table,
    month: Hour,
    hours: &Range<Hour>,
    after: Option<&AccountId>,
    limit: usize,
) -> Result<BTreeMap<AccountId, Usage>> {
    let query = table.query_partition::<MonthUsage>(month_partition(month)).in_pages_of(limit + 1);
    let mut query = query.after(after.map(|account| format!("{account}#~")));
    let mut by_account = BTreeMap::<AccountId, Usage>::new();
    while by_account.len() <= limit
        && let Some(item) = query.next().await?
    {
        let account = item.sk.split('#').next().unwrap_or_default();
        let account = account.parse().map_err(Error::during("read an account's usage"))?;
        *by_account.entry(account).or_default() += item.usage.within(month, hours);
    }
    Ok(by_account)
}
