//! Which of an account's rows exist as subscriptions already, and under which ids the other rows are created.
//!
//! A row is identified by its `id`, or else by its URL. A row without an id gets an id that is derived from its URL. So
//! two imports that race create the subscription once, and the row still finds it after its owner has changed the URL.

use std::collections::BTreeSet;

use crate::import::row::{ImportRow, MAX_ROWS};
use crate::import::row_record::{RowRecord, derived_ids, is_derived_id};
use crate::render::format::Format;
use crate::subscription::Subscription;
use crate::subscription::confidential::Confidential;
use crate::value::ids::SubscriptionId;

/// The fields that decide which events a subscription gets.
const MATCHING_FIELDS: [&str; 3] = ["events", "filter", "channels"];

/// What an import does with one row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RowPlan {
    /// Create a subscription with this id.
    Create(SubscriptionId),
    /// The row's subscription exists. It is left as it is, even though the fields in `differs` do not match the row.
    Exists { id: SubscriptionId, differs: Vec<&'static str> },
    /// An earlier import had the row as this subscription, which has been deleted since.
    Deleted(SubscriptionId),
    /// The row is a duplicate of the row with this index.
    Repeats(usize),
    /// An earlier row of this import has the same id.
    IdInUse(SubscriptionId),
}

/// A subscription that the account has already, with its decrypted parts.
pub struct ExistingSubscription {
    pub subscription: Subscription,
    pub confidential: Confidential,
}

/// Returns a plan for each row, in the order of `rows`. `inherited` is the account's format.
pub fn plan(rows: &[ImportRow], existing: &[ExistingSubscription], inherited: &Format) -> Vec<RowPlan> {
    let mut planner = Planner { rows, existing, inherited, plans: vec![None; rows.len()], claimed: BTreeSet::new() };
    planner.match_by_id();

    // Sorted by content, so that the order of the file does not matter.
    let mut without_id: Vec<usize> = (0..rows.len()).filter(|index| planner.plans[*index].is_none()).collect();
    without_id.sort_by_key(|index| &rows[*index].canonical_json);

    planner.match_by_url(&without_id);
    planner.match_rows_that_gained_an_id();
    planner.assign_derived_ids(&without_id);
    planner.plans.into_iter().map(|plan| plan.expect("the ids do not run out")).collect()
}

/// The state that the stages of [`plan`] share.
struct Planner<'a> {
    rows: &'a [ImportRow],
    existing: &'a [ExistingSubscription],
    inherited: &'a Format,
    /// The plan of each row, or `None` while the row is undecided.
    plans: Vec<Option<RowPlan>>,
    /// The subscription ids that no further row may take.
    claimed: BTreeSet<SubscriptionId>,
}

impl Planner<'_> {
    /// Plans the rows that repeat an earlier row, and the rows that have an id.
    fn match_by_id(&mut self) {
        for (index, row) in self.rows.iter().enumerate() {
            let is_duplicate = |earlier: &ImportRow| earlier.canonical_json == row.canonical_json;
            if let Some(first) = self.rows[..index].iter().position(is_duplicate) {
                self.plans[index] = Some(RowPlan::Repeats(first));
                continue;
            }

            let Some(id) = row.new.id.clone() else { continue };
            let plan = if !self.claimed.insert(id.clone()) {
                RowPlan::IdInUse(id)
            } else if let Some(stored) = self.existing.iter().find(|stored| stored.subscription.id == id) {
                RowPlan::Exists { id, differs: self.differences(row, stored) }
            } else {
                RowPlan::Create(id)
            };
            self.plans[index] = Some(plan);
        }
    }

    /// Matches the rows at the indexes `without_id` with the subscriptions that have their URL, or an id that is
    /// derived from their URL. Rows can share a URL, so the pairs with the fewest differences are matched first.
    fn match_by_url(&mut self, without_id: &[usize]) {
        let mut pairs = Vec::new();
        for &index in without_id {
            let row = &self.rows[index];
            let derived = self.candidate_ids(row);
            for stored in self.existing {
                if stored.subscription.url == row.new.url || derived.contains(&stored.subscription.id) {
                    pairs.push((index, stored.subscription.id.clone(), self.differences(row, stored)));
                }
            }
        }

        pairs.sort_by_key(|(_, _, differs)| differs.len());
        for (index, id, differs) in pairs {
            if self.plans[index].is_none() && self.claimed.insert(id.clone()) {
                self.plans[index] = Some(RowPlan::Exists { id, differs });
            }
        }
    }

    /// Matches a row whose id is new with the subscription that it got when it was imported without an id, if both
    /// ask for the same events. A second subscription would send the endpoint every event twice.
    fn match_rows_that_gained_an_id(&mut self) {
        for (index, row) in self.rows.iter().enumerate() {
            if !matches!(self.plans[index], Some(RowPlan::Create(_))) {
                continue;
            }

            let derived = self.candidate_ids(row);
            for stored in self.existing {
                let id = &stored.subscription.id;
                if !derived.contains(id) || self.claimed.contains(id) {
                    continue;
                }
                let differs = self.differences(row, stored);
                let asks_for_same_events = !MATCHING_FIELDS.iter().any(|field| differs.contains(field));
                if asks_for_same_events {
                    self.claimed.insert(id.clone());
                    self.plans[index] =
                        Some(RowPlan::Exists { id: id.clone(), differs: [vec!["id"], differs].concat() });
                    break;
                }
            }
        }
    }

    /// Gives each undecided row at the indexes `without_id` the first free id that is derived from its URL.
    fn assign_derived_ids(&mut self, without_id: &[usize]) {
        self.claimed.extend(self.existing.iter().map(|stored| stored.subscription.id.clone()));
        for &index in without_id {
            if self.plans[index].is_none() {
                let free_id = derived_ids(&self.rows[index].new.url).find(|id| self.claimed.insert(id.clone()));
                self.plans[index] = free_id.map(RowPlan::Create);
            }
        }
    }

    /// The ids that an earlier import may have derived from the URL of `row`.
    fn candidate_ids(&self, row: &ImportRow) -> BTreeSet<SubscriptionId> {
        derived_ids(&row.new.url).take(self.existing.len() + 1).collect()
    }

    fn differences(&self, row: &ImportRow, stored: &ExistingSubscription) -> Vec<&'static str> {
        row.differences(&stored.subscription, &stored.confidential, self.inherited)
    }
}

/// Changes each plan that would create a deleted subscription again into [`RowPlan::Deleted`].
///
/// Rows without an id are told apart by their URL alone here. So once the subscription of such a row is deleted, no
/// other row without an id is created at that URL.
pub fn keep_deleted(
    plans: &mut [RowPlan],
    rows: &[ImportRow],
    existing: &[ExistingSubscription],
    records: &[RowRecord],
) {
    let is_deleted = |record: &&RowRecord| existing.iter().all(|stored| stored.subscription.id != record.subscription);
    let deleted: Vec<&RowRecord> = records.iter().filter(is_deleted).collect();
    if deleted.is_empty() {
        return;
    }

    let ids_in_rows: BTreeSet<&SubscriptionId> = rows.iter().filter_map(|row| row.new.id.as_ref()).collect();
    for (plan, row) in plans.iter_mut().zip(rows).filter(|(plan, _)| matches!(plan, RowPlan::Create(_))) {
        let derived: BTreeSet<_> = derived_ids(&row.new.url).take(MAX_ROWS).collect();
        let was_this_row = |record: &&&RowRecord| match &row.new.id {
            Some(id) if *id == record.subscription => true,
            // The record belongs to another row, which has its id.
            _ if ids_in_rows.contains(&record.subscription) => false,
            Some(_) => derived.contains(&record.subscription),
            None => derived.contains(&record.subscription) || record.has_url(&row.new.url),
        };
        if let Some(record) = deleted.iter().find(was_this_row) {
            *plan = RowPlan::Deleted(record.subscription.clone());
        }
    }
}

/// The active subscriptions that came from an import, and whose URL the rows no longer have.
///
/// Either no row stands for such a subscription, or the URL in its row has been corrected. A subscription that its
/// owner has moved to another URL is not returned.
pub fn unlisted<'a>(
    plans: &[RowPlan],
    rows: &[ImportRow],
    existing: &'a [ExistingSubscription],
    records: &[RowRecord],
) -> Vec<&'a Subscription> {
    let is_unlisted = |subscription: &Subscription| {
        let Subscription { id, url, .. } = subscription;
        let mut its_records = records.iter().filter(|record| record.subscription == *id);
        let row_index =
            plans.iter().position(|plan| matches!(plan, RowPlan::Exists { id: planned, .. } if planned == id));
        let Some(row_index) = row_index else {
            let was_imported = its_records.next().is_some() || is_derived_id(url, id);
            return was_imported;
        };

        let row_url = &rows[row_index].new.url;
        let has_had_row_url =
            url == row_url || its_records.any(|record| record.has_url(row_url)) || is_derived_id(row_url, id);
        !has_had_row_url
    };

    let subscriptions = existing.iter().map(|stored| &stored.subscription);
    subscriptions.filter(|subscription| subscription.is_active() && is_unlisted(subscription)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::render::secret::Secret;
    use crate::samples::*;

    fn row(kind: &str) -> ImportRow {
        ImportRow::read(json!({"account": "a", "url": URL, "events": [kind]})).unwrap()
    }

    fn made(kind: &str, id: &SubscriptionId) -> ExistingSubscription {
        let (new, (format, brand)) = (row(kind).new, Default::default());
        let confidential = new.confidential(&Secret::from_random([0; 32]), &format, &brand).unwrap();
        ExistingSubscription {
            subscription: Subscription { id: id.clone(), events: new.events.unwrap(), ..subscription() },
            confidential,
        }
    }

    fn plans(kinds: &[&str], existing: &[ExistingSubscription]) -> Vec<RowPlan> {
        plan(&kinds.iter().copied().map(row).collect::<Vec<_>>(), existing, &Format::default())
    }

    #[test]
    fn rows_that_share_a_url_get_the_same_ids_in_any_order_and_after_any_part_was_made() {
        let ids: Vec<_> = derived_ids(URL).take(2).collect();
        let [first, second] = [0, 1].map(|index| RowPlan::Create(ids[index].clone()));
        assert_eq!(plans(&["a", "b", "a"], &[]), [first.clone(), second.clone(), RowPlan::Repeats(0)]);
        assert_eq!(plans(&["b", "a"], &[]), [second, first.clone()]);
        let exists = RowPlan::Exists { id: ids[1].clone(), differs: vec![] };
        assert_eq!(plans(&["a", "b"], &[made("b", &ids[1])]), [first, exists]);
    }

    #[test]
    fn a_row_that_has_gained_an_id_is_new_only_if_it_asks_for_other_events() {
        let (derived, own) = (derived_ids(URL).next().unwrap(), "own".parse::<SubscriptionId>().unwrap());
        let with_id = |kind: &str| {
            let row = ImportRow::read(json!({"account": "a", "url": URL, "events": [kind], "id": own})).unwrap();
            plan(&[row], &[made("a", &derived)], &Format::default()).remove(0)
        };
        assert_eq!(with_id("a"), RowPlan::Exists { id: derived.clone(), differs: vec!["id"] });
        assert_eq!(with_id("b"), RowPlan::Create(own));
    }

    #[test]
    fn a_row_stays_deleted_whether_it_has_gained_or_lost_an_id_and_another_id_at_its_url_is_new() {
        let derived = derived_ids(URL).next().unwrap();
        let stays_deleted = |deleted: &str, id: Option<&str>| {
            let rows = [ImportRow::read(json!({"account": "a", "url": URL, "id": id})).unwrap()];
            let mut plans = plan(&rows, &[], &Format::default());
            let record = RowRecord::new(&subscription().tenant, &deleted.parse().unwrap(), URL);
            keep_deleted(&mut plans, &rows, &[], &[record]);
            plans == [RowPlan::Deleted(deleted.parse().unwrap())]
        };
        assert!(stays_deleted(derived.as_str(), None) && stays_deleted(derived.as_str(), Some("own")));
        assert!(stays_deleted("own", Some("own")) && stays_deleted("own", None));
        assert!(!stays_deleted("own", Some("other")));
    }

    #[test]
    fn a_row_is_known_after_its_owner_changed_it_and_if_it_was_made_by_hand() {
        let (derived, own) = (derived_ids(URL).next().unwrap(), "own".parse().unwrap());
        let mut moved = made("other", &derived);
        moved.subscription.url = "https://moved.test/".into();
        assert_eq!(plans(&["a"], &[moved]), [RowPlan::Exists { id: derived, differs: vec!["events", "url"] }]);
        assert_eq!(plans(&["a"], &[made("a", &own)]), [RowPlan::Exists { id: own, differs: vec![] }]);
    }
}
