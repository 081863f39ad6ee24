//! The rate limits of an account key.

use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};
use surehook_catalog::definition::Viewer;
use surehook_core::account::feature_flag::FeatureFlag;
use surehook_core::account::{AccountKey, Label};
use surehook_core::value::ids::{Tenant, Uid};
use surehook_core::value::time::{Time, days, hours};
use surehook_store::repo::limits::{Quota, Slot};
use surehook_store::{fresh, repo};

use crate::context::Context;
use crate::failure::{Failure, Result};

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Create,
    UrlCheck,
    Ping,
    Replay,
}

/// One request's use of its key's limits.
#[derive(Clone)]
pub struct Meter {
    tenant: Tenant,
    key: Uid,
    user: String,
    feature_flags: Vec<FeatureFlag>,
    quotas: Arc<Mutex<Vec<Quota>>>,
}

impl Meter {
    pub fn new(key: &AccountKey) -> Self {
        // Hashed, since a name can be longer than a sort key.
        let named = |user: &Label| format!("user#{}", hex::encode(Sha256::digest(user.as_str())));
        let user = key.user.as_ref().map_or_else(|| format!("key#{}", key.id), named);
        Self {
            tenant: key.tenant.clone(),
            key: key.id.clone(),
            user,
            feature_flags: key.feature_flags.clone(),
            quotas: Arc::default(),
        }
    }

    pub fn viewer(&self) -> Viewer {
        Viewer::Account(self.feature_flags.clone())
    }

    pub async fn count_request(&self, cx: &Context) -> Result<()> {
        let (limit, now) = (cx.settings.requests_per_minute, cx.now());
        let quota = repo::limits::count_request(&cx.table, &self.tenant, &self.key, limit, now).await?;
        self.enforce(quota, "requests a minute for a key", now)
    }

    /// Uses one of the user's hourly slots for `action`, or refuses.
    pub(crate) async fn spend(&self, cx: &Context, action: Action) -> Result<Slot> {
        let (limits, now) = (&cx.settings, cx.now());
        let (name, limit, what) = match action {
            Action::Create => ("creates", limits.creates_per_hour, "new subscriptions"),
            Action::UrlCheck => ("checks", limits.url_checks_per_hour, "URL checks"),
            Action::Ping => ("pings", limits.pings_per_hour, "pings"),
            Action::Replay => ("replays", limits.replays_per_hour, "redeliveries and replays"),
        };
        let window = format!("{name}#{}", self.user);
        let (quota, slot) =
            repo::limits::take_slot(&cx.table, &self.tenant, &window, limit, hours(1), &fresh::seq(now), now).await?;
        self.enforce(quota, &format!("{what} an hour for a user"), now).map(|()| slot)
    }

    /// Uses one of the account's daily slots for replays of what has arrived, or refuses. All of its keys, links and
    /// tokens share those. A call uses one, however many subscriptions it replays to and however often it is repeated.
    pub(crate) async fn spend_repeat_replay(&self, cx: &Context) -> Result<()> {
        let limit = cx.settings.repeat_replays_per_day;
        let call = cx.new_ids().seq;
        let now = cx.now();
        let (quota, _) =
            repo::limits::take_slot(&cx.table, &self.tenant, "repeats#account", limit, days(1), &call, now).await?;
        self.enforce(quota, "replays a day of events that have arrived, for an account", now)
    }

    /// Undoes the last `spend`.
    pub(crate) async fn refund(&self, cx: &Context, slot: Slot) -> Result<()> {
        repo::limits::give_back(&cx.table, slot).await?;
        let mut quotas = self.quotas.lock().expect("never poisoned");
        quotas.iter_mut().rfind(|quota| quota.allowed).expect("was spent").remaining += 1;
        Ok(())
    }

    /// Of the limits that the request has met, the one with the least room.
    pub fn tightest(&self) -> Option<Quota> {
        self.quotas.lock().expect("never poisoned").iter().copied().min_by_key(|quota| (quota.allowed, quota.remaining))
    }

    fn enforce(&self, quota: Quota, of_what: &str, now: Time) -> Result<()> {
        self.quotas.lock().expect("never poisoned").push(quota);
        if quota.allowed {
            return Ok(());
        }
        let (limit, wait_seconds) = (format!("{} {of_what}", quota.limit), now.seconds_until(quota.reset_at));
        Err(Failure::RateLimited { limit, wait_seconds })
    }
}
