//! Reads from the table's writes what was held and recalled, and what the operator must be told.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::on_call::OPS;

/// How far a sender's clock may be off.
const SKEW_MS: u64 = 8000;

#[derive(Default)]
pub(super) struct Steered {
    holds: HashMap<String, Hold>,
    /// The ids of the events that have been marked as recalled.
    pub recalled: HashSet<String>,
    /// The last stored form of each subscription, by its uid.
    subscriptions: HashMap<String, Value>,
    /// How many notices must arrive of each type, about each thing.
    pub due_notices: HashMap<(&'static str, String), usize>,
    /// The jobs that ended before there was a notice account.
    unreported_jobs: HashSet<String>,
}

struct Hold {
    account: Option<String>,
    kind: Option<String>,
    created_at: u64,
    lifted_at: Option<u64>,
}

pub(super) fn number(attribute: &Value) -> Option<u64> {
    attribute["N"].as_str()?.parse().ok()
}

fn string(attribute: &Value) -> Option<String> {
    attribute["S"].as_str().map(str::to_owned)
}

impl Steered {
    /// Takes any whole item.
    pub(super) fn written(&mut self, item: &Value) {
        let sort_key = item["sk"]["S"].as_str().unwrap_or_default();
        if sort_key.starts_with("hold#") {
            let (account, kind) = (string(&item["account"]), string(&item["type"]));
            let (created_at, lifted_at) = (number(&item["createdAt"]).unwrap(), number(&item["liftedAt"]));
            self.holds.insert(sort_key.to_owned(), Hold { account, kind, created_at, lifted_at });
        } else if item["recall"].is_object() {
            self.recalled.extend(string(&item["id"]));
        } else if sort_key.starts_with("sub#") && item["account"]["S"] != OPS {
            self.subscription_written(item);
        } else if let Some((kind, id)) = sort_key.split_once('#').filter(|(kind, _)| ["job", "replay"].contains(kind))
            && item["status"]["S"] != "running"
            && item["partOf"].is_null()
        {
            let id = format!("{}_{id}", if kind == "job" { "job" } else { "rpl" });
            self.due_notices.extend((!self.unreported_jobs.contains(&id)).then_some((("job.finished", id), 1)));
        }
    }

    /// Call when there comes to be a notice account.
    pub(super) fn begin_notices(&mut self) {
        self.unreported_jobs = self.due_notices.drain().map(|((_, subject), _)| subject).collect();
    }

    fn subscription_written(&mut self, new: &Value) {
        let old = self.subscriptions.insert(string(&new["uid"]).unwrap(), new.clone()).unwrap_or_default();
        let [since, was_since] = [new, &old].map(|item| number(&item["failing"]["M"]["since"]));
        let [by, was_by] = [new, &old].map(|item| string(&item["disabledBy"]));
        // A user's change seals the credentials anew. But any writer moves apart the details that the release stored.
        let moves_details = old["detailsStamp"].is_null() != new["detailsStamp"].is_null();
        let signs: &[&str] = if moves_details { &["updatedAt"] } else { &["credentials", "detailsStamp"] };
        let is_by_user = signs.iter().any(|name| old[name] != new[name]);
        for (kind, has_happened) in [
            ("webhook.created", old.is_null()),
            ("webhook.failing", since.is_some() && since != was_since),
            ("webhook.recovered", since.is_none() && was_since.is_some() && !is_by_user),
            ("webhook.disabled", by != was_by && by.as_deref() == Some("server")),
        ] {
            let subject = format!("{}/{}", new["account"]["S"].as_str().unwrap(), new["id"]["S"].as_str().unwrap());
            *self.due_notices.entry((kind, subject)).or_default() += usize::from(has_happened);
        }
    }

    /// Whether an attempt that started at `time` by its sender's clock must have known of a hold.
    pub(super) fn was_held(&self, account: &str, kind: &str, time: u64) -> bool {
        self.holds.values().any(|hold| {
            let is_its_own = hold.account.as_ref().is_none_or(|own| own == account)
                && hold.kind.as_ref().is_none_or(|own| own == kind);
            is_its_own
                && time >= hold.created_at + 5000 + SKEW_MS
                && hold.lifted_at.is_none_or(|at| time + SKEW_MS < at)
        })
    }
}
