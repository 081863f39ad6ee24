//! Someone who acts for one account, and the look-ups that all of an account's use cases share.

use std::sync::Arc;

use surehook_catalog::definition::Viewer;
use surehook_catalog::strictness::Strictness;
use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::event::Event;
use surehook_core::render::format::Format;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{EventId, SubscriptionId};
use surehook_store::guard::Guard;
use surehook_store::keyring::Keyring;
use surehook_store::repo;
use surehook_store::repo::limits::Slot;
use surehook_store::table::item::Stored;

use crate::auth::limit::{Action, Meter};
use crate::context::Context;
use crate::failure::{Failure, Result};

/// Whatever it reaches hangs on its account's tenant, so it cannot reach another account's things.
#[derive(Clone)]
pub struct Caller {
    pub cx: Context,
    pub guard: Guard,
    pub keyring: Keyring,
    pub account: Arc<Account>,
    pub policy: Policy,
    /// `None` for the operator, who has no rate limits.
    pub meter: Option<Meter>,
    pub validation: ValidationMode,
}

/// Where the ways into Surehook differ in what they let a subscription have.
#[derive(Clone, Copy)]
pub struct ValidationMode {
    pub strictness: Strictness,
    /// The guard still runs before every attempt.
    pub saves_unresolved_hosts: bool,
}

impl Caller {
    pub fn new(cx: Context, guard: Guard, keyring: Keyring, account: Arc<Account>, meter: Option<Meter>) -> Self {
        let cx = cx.metered();
        let validation = ValidationMode { strictness: cx.settings.event_types, saves_unresolved_hosts: false };
        Self { policy: cx.policy(&account), cx, guard, keyring, account, meter, validation }
    }

    /// Whoever asks must also have a key that may do more than read.
    pub fn may_read_secrets(&self) -> bool {
        self.meter.is_none() || self.policy.reveal_secrets
    }

    pub fn viewer(&self) -> Viewer {
        self.meter.as_ref().map_or(Viewer::Operator, Meter::viewer)
    }

    pub async fn subscription(&self, id: &SubscriptionId) -> Result<Stored<Subscription>> {
        let found = repo::subscriptions::get(&self.cx.table, &self.account.tenant, id).await?;
        found.ok_or_else(|| Failure::NoSubscription(id.clone()))
    }

    /// In the order of their ids.
    pub async fn subscriptions(&self) -> Result<Vec<Stored<Subscription>>> {
        Ok(repo::subscriptions::list(&self.cx.table, &self.account.tenant).await?)
    }

    /// The format that is in force, given a subscription's `own`.
    pub fn format_for<'a>(&'a self, own: Option<&'a Format>) -> &'a Format {
        own.unwrap_or(self.cx.format(&self.account))
    }

    /// Only within retention, and unless it was recalled.
    pub async fn event(&self, id: &EventId) -> Result<Event> {
        let event = self.retained_event(id).await?;
        if event.is_recalled() { Err(Failure::Recalled(event.id)) } else { Ok(event) }
    }

    /// It may have been recalled, and its data must then not be shown.
    pub async fn retained_event(&self, id: &EventId) -> Result<Event> {
        let event = repo::events::get(&self.cx.table, &self.account.tenant, id).await?.map(Stored::into_inner);
        let event = event.filter(|event| event.is_retained(&self.policy, self.cx.now()));
        event.ok_or_else(|| Failure::NoEvent(id.clone()))
    }

    pub(crate) async fn spend(&self, action: Action) -> Result<Option<Slot>> {
        let Some(meter) = &self.meter else { return Ok(None) };
        meter.spend(&self.cx, action).await.map(Some)
    }

    pub(crate) async fn refund(&self, slot: Option<Slot>) -> Result<()> {
        let Some((meter, slot)) = self.meter.as_ref().zip(slot) else { return Ok(()) };
        meter.refund(&self.cx, slot).await
    }
}
