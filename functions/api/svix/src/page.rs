//! Svix's paging, in both directions.
//!
//! An iterator is an item's id, with `-` before it to go backwards. Two more forms are ours: `~` before an
//! id that itself starts with `-`, and `@` before a place where a page had to stop reading.

use std::fmt::Display;
use std::str::FromStr;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use surehook_api_base::Result;
use surehook_http::page::MAX_PAGE_BYTES;
use surehook_http::problem::Problem;
use surehook_service::paging::{Continuation, PageRequest, TwoWayPage};

use crate::input::Search;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Order {
    Ascending,
    Descending,
}

#[derive(Deserialize)]
pub(crate) struct Paging {
    limit: Option<i64>,
    iterator: Option<String>,
    pub order: Option<Order>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Page {
    data: Vec<Box<RawValue>>,
    iterator: Option<String>,
    prev_iterator: Option<String>,
    done: bool,
}

/// A page that has been asked for. `K` is a place in its list.
pub(crate) struct Asked<K> {
    pub request: PageRequest<K>,
    is_backwards: bool,
}

fn bad_iterator() -> Problem {
    Problem::invalid("query.iterator", "is not one of this list's; pass it as it came")
}

impl Paging {
    fn mark(&self) -> Option<&str> {
        self.iterator.as_deref().map(|iterator| iterator.strip_prefix('-').unwrap_or(iterator))
    }

    /// The item that the iterator names, if it names one.
    pub(crate) fn id<Id: FromStr>(&self) -> Result<Option<Id>> {
        let id = self.mark().filter(|mark| !mark.starts_with('@')).map(|id| id.strip_prefix('~').unwrap_or(id));
        id.map(|id| id.parse().map_err(|_| bad_iterator())).transpose()
    }

    /// For a list in the order of its ids.
    pub(crate) fn by_id<Id: FromStr>(&self, order: Order) -> Result<Asked<Id>> {
        self.past(self.id()?, order)
    }

    /// `item` is the place of the item that the iterator names, if it names one.
    pub(crate) fn past<K: FromStr>(&self, item: Option<K>, order: Order) -> Result<Asked<K>> {
        let limit = usize::try_from(self.limit.unwrap_or(50)).ok().filter(|limit| *limit <= 250);
        let limit = limit.ok_or_else(|| Problem::invalid("query.limit", "must be from 0 to 250"))?;
        let place =
            self.mark().and_then(|mark| mark.strip_prefix('@')).map(|place| place.parse().map_err(|_| bad_iterator()));
        let past = place.transpose()?.or(item);
        if past.is_none() && self.iterator.is_some() {
            return Err(bad_iterator());
        }
        let is_backwards = self.iterator.as_ref().is_some_and(|iterator| iterator.starts_with('-'));
        Ok(Asked {
            request: PageRequest { past, descending: (order == Order::Descending) != is_backwards, limit },
            is_backwards,
        })
    }

    /// The same for a list that is newest first. With `after` alone, the first page is the one nearest to that.
    pub(crate) fn in_window<K: FromStr>(&self, item: Option<K>, search: &Search) -> Result<Asked<K>> {
        let mut asked = self.past(item, Order::Descending)?;
        if self.iterator.is_none() && search.after.is_some() && search.before.is_none() {
            (asked.is_backwards, asked.request.descending) = (true, false);
        }
        Ok(asked)
    }
}

impl<K: Display> Asked<K> {
    /// `show` gives an item's id and its view.
    pub(crate) fn page<T, V: Serialize>(
        &self,
        TwoWayPage { items, next: mut rest }: TwoWayPage<T, K>,
        mut show: impl FnMut(T) -> Result<(String, V)>,
    ) -> Result<Json<Page>> {
        let (mut data, mut ids, mut bytes) = (Vec::new(), Vec::new(), 0);
        for item in items {
            let (id, view) = show(item)?;
            let view = to_raw_value(&view).expect("is JSON");
            bytes += view.get().len();
            if bytes > MAX_PAGE_BYTES {
                rest = Some(Continuation::PastLastItem);
                break;
            }
            data.push(view);
            ids.push(if id.starts_with('-') { format!("~{id}") } else { id });
        }
        let far =
            if let Some(Continuation::Past(place)) = &rest { Some(format!("@{place}")) } else { ids.last().cloned() };
        let near = ids.first().cloned().or(far.clone());
        let (first, last) = if self.is_backwards { (far, near) } else { (near, far) };
        if self.is_backwards {
            data.reverse();
        }
        let done = rest.is_none();
        Ok(Json(Page { data, iterator: last, prev_iterator: first.map(|first| format!("-{first}")), done }))
    }
}
