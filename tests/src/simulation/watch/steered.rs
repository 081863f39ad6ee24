//! Reads from the table's writes what was held and recalled, and what the operator must be told.

use std::collections::{BTreeMap, BTreeSet};

use surehook_core::timing::RESTRICTION_DELAY;
use surehook_store::db::value::Attributes;

use crate::Time;
use crate::simulation::fields::Fields;
use crate::simulation::story::OPS;

#[derive(Default)]
pub(crate) struct Steered {
    holds: BTreeMap<String, Hold>,
    /// The ids of the events that have been marked as recalled.
    pub recalled: BTreeSet<String>,
    /// How many notices must arrive of each type, about each thing.
    pub due_notices: BTreeMap<(&'static str, String), usize>,
    /// The jobs that ended before there was a notice account.
    unreported_jobs: BTreeSet<String>,
}

/// Its times are the true ones at which it was written.
struct Hold {
    /// Empty for all accounts.
    account: String,
    /// Empty for all types.
    kind: String,
    created_at: Time,
    lifted_at: Option<Time>,
}

impl Steered {
    /// Takes any item that has been written `now`. `old` is empty if the item is new.
    pub(super) fn written(&mut self, old: &Attributes, item: &Attributes, now: Time) {
        let sort_key = item.text("sk");
        if sort_key.starts_with("hold#") {
            let (account, kind) = (item.text("account").to_owned(), item.text("type").to_owned());
            let new = Hold { account, kind, created_at: now, lifted_at: None };
            let hold = self.holds.entry(sort_key.to_owned()).or_insert(new);
            hold.lifted_at = item.has("liftedAt").then(|| hold.lifted_at.unwrap_or(now));
        } else if item.has("recall") {
            self.recalled.insert(item.text("id").to_owned());
        } else if sort_key.starts_with("sub#") && item.text("account") != OPS {
            self.subscription_written(old, item);
        } else if let Some((kind, id)) = sort_key.split_once('#').filter(|(kind, _)| ["job", "replay"].contains(kind))
            && item.text("status") != "running"
            && !item.has("partOf")
        {
            let id = format!("{}_{id}", if kind == "job" { "job" } else { "rpl" });
            self.due_notices.extend((!self.unreported_jobs.contains(&id)).then_some((("job.finished", id), 1)));
        }
    }

    /// Call when there comes to be a notice account.
    pub(crate) fn begin_notices(&mut self) {
        self.unreported_jobs = std::mem::take(&mut self.due_notices).into_keys().map(|(_, subject)| subject).collect();
    }

    fn subscription_written(&mut self, old: &Attributes, new: &Attributes) {
        let [since, was_since] = [new, old].map(|item| item.number("failing.since"));
        let [warned_of, was_warned_of] = [new, old].map(|item| item.number("warnings.failingSince"));
        let [by, was_by] = [new, old].map(|item| item.text("disabledBy"));
        // A user's change seals the credentials anew. But any writer moves apart the details that the release stored.
        let moves_details = old.has("detailsStamp") != new.has("detailsStamp");
        let signs: &[&str] = if moves_details { &["updatedAt"] } else { &["credentials", "detailsStamp"] };
        let is_by_user = signs.iter().any(|name| old.at(name) != new.at(name));
        for (kind, has_happened) in [
            ("webhook.created", old.is_empty()),
            ("webhook.failing", since.is_some() && since != was_since),
            ("webhook.recovered", since.is_none() && was_since.is_some() && !is_by_user),
            ("webhook.warning", since.is_some() && warned_of == since && was_warned_of != since),
            ("webhook.disabled", by != was_by && by == "server"),
        ] {
            let subject = format!("{}/{}", new.text("account"), new.text("id"));
            *self.due_notices.entry((kind, subject)).or_default() += usize::from(has_happened);
        }
    }

    /// Whether an attempt that started at the true time `at` must have known of a hold.
    pub(super) fn was_held(&self, account: &str, kind: &str, at: Time) -> bool {
        self.holds.values().any(|hold| {
            let is_its_own = ["", account].contains(&hold.account.as_str()) && ["", kind].contains(&hold.kind.as_str());
            is_its_own && at >= hold.created_at + RESTRICTION_DELAY && hold.lifted_at.is_none_or(|lifted| at < lifted)
        })
    }
}
