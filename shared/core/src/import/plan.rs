//! Which of an account's rows are there already, and under which ids the others are made.
//!
//! A row is known by its `id`, or else by its URL. A row without an id gets one that follows from its URL.
//! So two imports that race make it once, and it is still known after its owner has changed the URL.

use std::collections::BTreeSet;

use crate::import::row::{ImportRow, MAX_ROWS};
use crate::import::row_record::{RowRecord, ids_for, is_id_for};
use crate::render::format::Format;
use crate::subscription::Subscription;
use crate::subscription::confidential::Confidential;
use crate::value::ids::SubscriptionId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RowPlan {
    Make(SubscriptionId),
    /// It is left as it is, even if these fields differ.
    Exists {
        id: SubscriptionId,
        differs: Vec<&'static str>,
    },
    /// An earlier import had it, as this subscription, which has been deleted since.
    Deleted(SubscriptionId),
    /// The same as the row with this index.
    Repeats(usize),
    /// An earlier row has its id.
    IdInUse(SubscriptionId),
}

pub struct Existing {
    pub subscription: Subscription,
    pub confidential: Confidential,
}

/// A plan for each row. `inherited` is the account's format.
pub fn plan(rows: &[ImportRow], existing: &[Existing], inherited: &Format) -> Vec<RowPlan> {
    let differences =
        |row: &ImportRow, one: &Existing| row.differences(&one.subscription, &one.confidential, inherited);
    let mut claimed = BTreeSet::new();
    let by_id = |(index, row): (usize, &ImportRow)| {
        if let Some(first) = rows[..index].iter().position(|earlier| earlier.text == row.text) {
            return Some(RowPlan::Repeats(first));
        }
        let id = row.new.id.clone()?;
        Some(match existing.iter().find(|one| one.subscription.id == id) {
            _ if !claimed.insert(id.clone()) => RowPlan::IdInUse(id),
            Some(one) => RowPlan::Exists { id, differs: differences(row, one) },
            None => RowPlan::Make(id),
        })
    };
    let mut plans: Vec<Option<RowPlan>> = rows.iter().enumerate().map(by_id).collect();

    // In an order of their own, so that the order of the file does not matter.
    let mut unnamed: Vec<usize> = (0..rows.len()).filter(|index| plans[*index].is_none()).collect();
    unnamed.sort_by_key(|index| &rows[*index].text);

    // Rows can share a URL. Each takes the subscription that is most like it.
    let mut pairs = Vec::new();
    for &index in &unnamed {
        let url = &rows[index].new.url;
        let ids: BTreeSet<_> = ids_for(url).take(existing.len() + 1).collect();
        let alike = existing.iter().filter(|one| one.subscription.url == *url || ids.contains(&one.subscription.id));
        pairs.extend(alike.map(|one| (index, one.subscription.id.clone(), differences(&rows[index], one))));
    }
    pairs.sort_by_key(|(_, _, differs)| differs.len());
    for (index, id, differs) in pairs {
        if plans[index].is_none() && claimed.insert(id.clone()) {
            plans[index] = Some(RowPlan::Exists { id, differs });
        }
    }

    // A row that has gained an id since it was imported without one would get every event twice.
    for (row, plan) in rows.iter().zip(&mut plans).filter(|(_, plan)| matches!(plan, Some(RowPlan::Make(_)))) {
        let ids: BTreeSet<_> =
            ids_for(&row.new.url).take(existing.len() + 1).filter(|id| !claimed.contains(id)).collect();
        let mut found =
            existing.iter().filter(|one| ids.contains(&one.subscription.id)).map(|one| (one, differences(row, one)));
        if let Some((one, differs)) =
            found.find(|(_, differs)| !["events", "filter", "channels"].iter().any(|field| differs.contains(field)))
        {
            claimed.insert(one.subscription.id.clone());
            *plan = Some(RowPlan::Exists { id: one.subscription.id.clone(), differs: [vec!["id"], differs].concat() });
        }
    }

    claimed.extend(existing.iter().map(|one| one.subscription.id.clone()));
    for index in unnamed {
        let free_id = || ids_for(&rows[index].new.url).find(|id| claimed.insert(id.clone())).map(RowPlan::Make);
        plans[index] = plans[index].take().or_else(free_id);
    }
    plans.into_iter().map(|plan| plan.expect("the ids do not run out")).collect()
}

/// Turns each plan to make a row again, whose subscription has been deleted, into [`RowPlan::Deleted`].
///
/// Rows without an id are told apart by their URL alone here. So once one is deleted, no other is made at that URL.
pub fn keep_deleted(plans: &mut [RowPlan], rows: &[ImportRow], existing: &[Existing], records: &[RowRecord]) {
    let is_deleted = |record: &&RowRecord| existing.iter().all(|one| one.subscription.id != record.subscription);
    let deleted: Vec<&RowRecord> = records.iter().filter(is_deleted).collect();
    if deleted.is_empty() {
        return;
    }
    let named: BTreeSet<&SubscriptionId> = rows.iter().filter_map(|row| row.new.id.as_ref()).collect();
    for (plan, row) in plans.iter_mut().zip(rows).filter(|(plan, _)| matches!(plan, RowPlan::Make(_))) {
        let derived: BTreeSet<_> = ids_for(&row.new.url).take(MAX_ROWS).collect();
        let was_this_row = |record: &&&RowRecord| match &row.new.id {
            Some(id) if *id == record.subscription => true,
            _ if named.contains(&record.subscription) => false,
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
/// Either no row stands for one, or its row's URL has been corrected. One that its owner has moved is not among them.
pub fn unlisted<'a>(
    plans: &[RowPlan],
    rows: &[ImportRow],
    existing: &'a [Existing],
    records: &[RowRecord],
) -> Vec<&'a Subscription> {
    let row_of = |one: &Subscription| {
        let index = plans.iter().position(|plan| matches!(plan, RowPlan::Exists { id, .. } if *id == one.id))?;
        Some(&rows[index])
    };
    let has_had = |one: &Subscription, url: &str| {
        one.url == url
            || records.iter().any(|record| record.subscription == one.id && record.has_url(url))
            || is_id_for(url, &one.id)
    };
    let is_imported =
        |one: &Subscription| records.iter().any(|record| record.subscription == one.id) || is_id_for(&one.url, &one.id);
    let subscriptions = existing.iter().map(|one| &one.subscription);
    let is_unlisted =
        |one: &Subscription| row_of(one).map_or_else(|| is_imported(one), |row| !has_had(one, &row.new.url));
    subscriptions.filter(|one| one.is_active() && is_unlisted(one)).collect()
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

    fn made(kind: &str, id: &SubscriptionId) -> Existing {
        let (new, (format, brand)) = (row(kind).new, Default::default());
        let confidential = new.confidential(&Secret::from_random([0; 32]), &format, &brand).unwrap();
        Existing {
            subscription: Subscription { id: id.clone(), events: new.events.unwrap(), ..subscription() },
            confidential,
        }
    }

    fn plans(kinds: &[&str], existing: &[Existing]) -> Vec<RowPlan> {
        plan(&kinds.iter().copied().map(row).collect::<Vec<_>>(), existing, &Format::default())
    }

    #[test]
    fn rows_that_share_a_url_get_the_same_ids_in_any_order_and_after_any_part_was_made() {
        let ids: Vec<_> = ids_for(URL).take(2).collect();
        let [first, second] = [0, 1].map(|index| RowPlan::Make(ids[index].clone()));
        assert_eq!(plans(&["a", "b", "a"], &[]), [first.clone(), second.clone(), RowPlan::Repeats(0)]);
        assert_eq!(plans(&["b", "a"], &[]), [second, first.clone()]);
        let exists = RowPlan::Exists { id: ids[1].clone(), differs: vec![] };
        assert_eq!(plans(&["a", "b"], &[made("b", &ids[1])]), [first, exists]);
    }

    #[test]
    fn a_row_that_has_gained_an_id_is_new_only_if_it_asks_for_other_events() {
        let (derived, own) = (ids_for(URL).next().unwrap(), "own".parse::<SubscriptionId>().unwrap());
        let with_id = |kind: &str| {
            let row = ImportRow::read(json!({"account": "a", "url": URL, "events": [kind], "id": own})).unwrap();
            plan(&[row], &[made("a", &derived)], &Format::default()).remove(0)
        };
        assert_eq!(with_id("a"), RowPlan::Exists { id: derived.clone(), differs: vec!["id"] });
        assert_eq!(with_id("b"), RowPlan::Make(own));
    }

    #[test]
    fn a_row_stays_deleted_whether_it_has_gained_or_lost_an_id_and_another_id_at_its_url_is_new() {
        let derived = ids_for(URL).next().unwrap();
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
        let (derived, own) = (ids_for(URL).next().unwrap(), "own".parse().unwrap());
        let mut moved = made("other", &derived);
        moved.subscription.url = "https://moved.test/".into();
        assert_eq!(plans(&["a"], &[moved]), [RowPlan::Exists { id: derived, differs: vec!["events", "url"] }]);
        assert_eq!(plans(&["a"], &[made("a", &own)]), [RowPlan::Exists { id: own, differs: vec![] }]);
    }
}
