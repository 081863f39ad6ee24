//! Holds a request to a number of read units, whatever the sizes of the items that it meets.
//!
//! DynamoDB says what a read has cost only afterwards. So a list reads in steps, and stops once its budget is spent.
//! Each step is small enough that it cannot go far over. `docs/read-limits.md` has the resulting bounds.

use surehook_core::event::MAX_DATA_BYTES;
use surehook_store::error::Result;
use surehook_store::table::Table;
use surehook_store::table::item::{Item, Stored};
use surehook_store::table::query::RangeQuery;

use crate::caller::Caller;
use crate::context::Context;

/// The most that an event costs to read, if its data has `bytes`. A unit is 4 KiB.
pub(crate) const fn event_units(bytes: usize) -> u64 {
    bytes as u64 / 4096 + 3
}

pub(crate) const EVENT_UNITS: u64 = event_units(MAX_DATA_BYTES);
/// The most that the largest delivery costs to read, without the attempts that are stored apart.
pub(crate) const ROW_UNITS: u64 = 3;
/// The most that an event costs to read with its latest pointers and its latest row at one subscription.
pub(crate) const HISTORY_UNITS: u64 = EVENT_UNITS + 10 + ROW_UNITS;

/// The budget of one page of a list, which is about 4 MiB.
const PAGE_UNITS: u64 = 1000;
/// How far a step may go over a budget if all of its items turn out to be of the largest size.
const OVERDRAFT: u64 = 500;

pub struct ReadBudget {
    table: Table,
    /// The table's count of units at which the budget is spent.
    ends_at: u64,
    overdraft: u64,
}

impl Context {
    /// The same services, whose reads are counted apart from those of other requests.
    pub(crate) fn metered(&self) -> Self {
        Self { table: self.table.metered(), ..self.clone() }
    }
}

impl Caller {
    /// For one page of a list. All that the caller reads from now on counts against it.
    pub fn read_budget(&self) -> ReadBudget {
        ReadBudget::for_page(&self.cx.table)
    }
}

impl ReadBudget {
    /// `table` must be metered, or the reads of other requests would count too.
    pub(crate) fn new(table: &Table, units: u64) -> Self {
        Self { table: table.clone(), ends_at: table.units_read() + units, overdraft: OVERDRAFT }
    }

    /// For one of many on a page. Its steps go over it by no more than its own size, or than one item.
    pub(crate) fn small(table: &Table, units: u64) -> Self {
        Self { overdraft: units.min(OVERDRAFT), ..Self::new(table, units) }
    }

    pub(crate) fn for_page(table: &Table) -> Self {
        Self::new(table, PAGE_UNITS)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.table.units_read() >= self.ends_at
    }

    /// How many items the next step may read, if each costs up to `units_each`. It is never 0.
    pub(crate) fn room_for(&self, units_each: u64) -> u64 {
        ((self.ends_at + self.overdraft).saturating_sub(self.table.units_read()) / units_each).max(1)
    }

    /// Splits `items` into steps, and ends early once the budget is spent. The caller reads for one step before it
    /// asks for the next. There is always a first step, so that every page makes progress.
    pub fn batches<'a, T>(&'a self, items: &'a [T], units_each: u64) -> impl Iterator<Item = &'a [T]> {
        let mut done = 0;
        std::iter::from_fn(move || {
            if done == items.len() || (done > 0 && self.is_spent()) {
                return None;
            }
            let start = done;
            done = items.len().min(start + self.room_for(units_each) as usize);
            Some(&items[start..done])
        })
    }

    /// Whether `walk` may give its next item. One that it has read already costs nothing more.
    pub(crate) fn allows<T>(&self, query: &RangeQuery<'_, T>) -> bool {
        !self.is_spent() || !query.must_read()
    }

    /// Up to `most` items of `walk`, and fewer if the budget runs out. It gives at least one if there is any.
    pub(crate) async fn take<T: Item>(&self, query: &mut RangeQuery<'_, T>, most: usize) -> Result<Vec<Stored<T>>> {
        let mut items = Vec::new();
        while items.len() < most
            && (items.is_empty() || self.allows(query))
            && let Some(item) = query.next().await?
        {
            items.push(item);
        }
        Ok(items)
    }
}
