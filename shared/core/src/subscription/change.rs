//! What an account can ask of a subscription: a new one, a change, and a new secret.

use std::time::Duration;

use secrecy::SecretString;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::account::Account;
use crate::account::policy::{Policy, present};
use crate::render::access::{Access, Auth};
use crate::render::format::Format;
use crate::render::headers::CustomHeaders;
use crate::render::secret::{KeyType, Secret, SecretChoice};
use crate::render::signing::{Credentials, LONGEST_GRACE};
use crate::render::tls::Tls;
use crate::subscription::confidential::{Confidential, Reach, SealedConfidential};
use crate::subscription::gap::Gap;
use crate::subscription::matching::{Filter, TypePatterns};
use crate::subscription::pacing::RateLimit;
use crate::subscription::url_rules::PublicUrl;
use crate::subscription::{Description, Subscription};
use crate::value::brand::Brand;
use crate::value::channels::Channels;
use crate::value::ids::{Alias, ENDPOINT_PREFIX, SubscriptionId, Uid};
use crate::value::invalid::InvalidField;
use crate::value::metadata::Metadata;
use crate::value::time::{Time, hours, seconds};

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = NewWebhook)]
#[schema(examples(json!({"id": "shop", "url": "https://example.com/hook", "events": ["invoice.*"]})))]
pub struct NewSubscription {
    pub url: String,
    pub id: Option<SubscriptionId>,
    pub events: Option<TypePatterns>,
    pub description: Option<Description>,
    pub active: Option<bool>,
    #[schema(value_type = Option<Secret>)]
    pub secret: Option<SecretString>,
    pub key_type: Option<KeyType>,
    pub format: Option<Format>,
    pub headers: Option<CustomHeaders>,
    pub auth: Option<Auth>,
    pub tls: Option<Tls>,
    pub filter: Option<Filter>,
    pub rate_limit: Option<RateLimit>,
    pub alias: Option<Alias>,
    pub metadata: Option<Metadata>,
    /// With them, it gets only the events that have one of them.
    pub channels: Option<Channels>,
}

impl NewSubscription {
    pub(crate) fn secret_choice(&self) -> SecretChoice<'_> {
        SecretChoice { text: self.secret.as_ref(), key_type: self.key_type }
    }

    /// Checks all but its URLs. `random` is its secret unless it brings one, and `format` is the one in force.
    pub fn confidential(&self, random: &Secret, format: &Format, brand: &Brand) -> Result<Confidential, InvalidField> {
        let (alias, headers) = (self.alias.as_ref(), self.headers.as_ref());
        InvalidField::first_of(mistakes_in(alias, headers, self.auth.as_ref(), self.tls.as_ref(), brand))?;
        let (secret, headers) =
            (self.secret_choice().or_random(random, format)?, self.headers.clone().unwrap_or_default());
        let confidential = Confidential {
            credentials: Credentials { secret, retired: Vec::new(), headers },
            access: Access { auth: self.auth.clone(), tls: self.tls.clone() },
        };
        confidential.check_beside(format).map(|()| confidential)
    }

    /// `url` is its URL as the guard passed it.
    pub fn build(
        self,
        account: &Account,
        uid: Uid,
        url: &PublicUrl,
        SealedConfidential { credentials, access }: SealedConfidential,
        policy: &Policy,
        now: Time,
    ) -> Subscription {
        let mut subscription = Subscription {
            tenant: account.tenant.clone(),
            account: account.id.clone(),
            id: self.id.unwrap_or_else(|| SubscriptionId::generated(&uid)),
            uid,
            url: url.url().to_string(),
            description: self.description,
            events: self.events.unwrap_or_default(),
            filter: self.filter,
            alias: self.alias,
            metadata: self.metadata.unwrap_or_default(),
            channels: self.channels.unwrap_or_default(),
            rate_limit: self.rate_limit,
            format: self.format,
            header_names: self.headers.unwrap_or_default().names(),
            credentials,
            access,
            created_at: now,
            updated_at: now,
            epoch: 0,
            disabled_by: None,
            last_off_at: None,
            failing: None,
            last_failure_at: None,
            rest_until: None,
            check_at: None,
            notices: Vec::new(),
            trim: None,
            waiting_from: Time::MIN,
            recounts: 0,
            replaying: None,
            recount_waiting_until: None,
            outbox: Vec::new(),
            gap: Gap::Closed,
            dismissals: Vec::new(),
            sharded: None,
        };
        if self.active == Some(false) {
            subscription.pause(policy, now);
        }
        subscription
    }
}

impl From<SubscriptionChange> for NewSubscription {
    fn from(change: SubscriptionChange) -> Self {
        Self {
            url: change.url.unwrap_or_default(),
            events: change.events.flatten(),
            description: change.description.flatten(),
            active: change.active,
            format: change.format.flatten(),
            headers: change.headers.flatten(),
            auth: change.auth.flatten(),
            tls: change.tls.flatten(),
            filter: change.filter.flatten(),
            rate_limit: change.rate_limit.flatten(),
            alias: change.alias.flatten(),
            metadata: change.metadata.flatten(),
            channels: change.channels.flatten(),
            ..Self::default()
        }
    }
}

fn mistakes_in(
    alias: Option<&Alias>,
    headers: Option<&CustomHeaders>,
    auth: Option<&Auth>,
    tls: Option<&Tls>,
    brand: &Brand,
) -> Vec<InvalidField> {
    let reserved = headers.and_then(|headers| headers.refuse_reserved(brand).err());
    let mut mistakes = Vec::from_iter(reserved.map(|why| InvalidField::new("headers", why.0)));
    mistakes.extend(alias.and_then(|alias| alias.check_unlike(ENDPOINT_PREFIX).err()));
    mistakes.extend(auth.into_iter().flat_map(Auth::mistakes));
    mistakes.extend(tls.into_iter().flat_map(Tls::mistakes));
    mistakes
}

/// A field that is left out keeps its value, and `null` clears it.
#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = WebhookChange)]
#[schema(examples(json!({"active": true})))]
pub struct SubscriptionChange {
    #[serde(default, deserialize_with = "present")]
    pub url: Option<String>,
    #[serde(default, deserialize_with = "present")]
    pub events: Option<Option<TypePatterns>>,
    #[serde(default, deserialize_with = "present")]
    pub description: Option<Option<Description>>,
    #[serde(default, deserialize_with = "present")]
    pub active: Option<bool>,
    #[serde(default, deserialize_with = "present")]
    pub headers: Option<Option<CustomHeaders>>,
    #[serde(default, deserialize_with = "present")]
    pub filter: Option<Option<Filter>>,
    #[serde(default, deserialize_with = "present")]
    pub rate_limit: Option<Option<RateLimit>>,
    #[serde(default, deserialize_with = "present")]
    pub format: Option<Option<Format>>,
    #[serde(default, deserialize_with = "present")]
    pub auth: Option<Option<Auth>>,
    #[serde(default, deserialize_with = "present")]
    pub tls: Option<Option<Tls>>,
    #[serde(default, deserialize_with = "present")]
    pub alias: Option<Option<Alias>>,
    #[serde(default, deserialize_with = "present")]
    pub metadata: Option<Option<Metadata>>,
    #[serde(default, deserialize_with = "present")]
    pub channels: Option<Option<Channels>>,
}

impl SubscriptionChange {
    /// All that needs neither the subscription nor the guard.
    pub fn check(&self, brand: &Brand) -> Result<(), InvalidField> {
        InvalidField::first_of(self.mistakes(brand))
    }

    /// All that [`check`](Self::check) would refuse, one after another.
    pub fn mistakes(&self, brand: &Brand) -> Vec<InvalidField> {
        mistakes_in(
            self.alias.iter().flatten().next(),
            self.headers.iter().flatten().next(),
            self.auth.iter().flatten().next(),
            self.tls.iter().flatten().next(),
            brand,
        )
    }

    /// Refuses a header that would be set in two places. `format` is the one that is in force after the change.
    /// It looks only if the change bears on that, or a later change of the account's format could refuse even a pause.
    pub fn check_beside(&self, stored: &Confidential, format: &Format) -> Result<(), InvalidField> {
        if self.headers.is_none() && self.format.is_none() && self.auth.is_none() {
            return Ok(());
        }
        let mut changed = stored.clone();
        self.apply_to_confidential(&mut changed);
        changed.check_beside(format)
    }

    fn apply_to_confidential(&self, Confidential { credentials, access }: &mut Confidential) {
        if let Some(headers) = &self.headers {
            credentials.headers = headers.clone().unwrap_or_default();
        }
        access.auth = self.auth.clone().unwrap_or(access.auth.take());
        access.tls = self.tls.clone().unwrap_or(access.tls.take());
    }

    pub fn token_url(&self) -> Option<&str> {
        self.auth.as_ref()?.as_ref()?.token_url()
    }

    /// `url` is the change's URL as the guard passed it, if it has one. `inherited` is the account's format.
    pub fn apply(
        &self,
        subscription: &mut Subscription,
        confidential: &mut Confidential,
        url: Option<&PublicUrl>,
        inherited: &Format,
        policy: &Policy,
        now: Time,
    ) -> Result<(), InvalidField> {
        if let Some(url) = url.map(PublicUrl::url).filter(|url| url.as_str() != subscription.url) {
            subscription.url = url.to_string();
            subscription.rest_until = None;
        }
        if let Some(events) = &self.events {
            subscription.events = events.clone().unwrap_or_default();
        }
        if let Some(metadata) = &self.metadata {
            subscription.metadata = metadata.clone().unwrap_or_default();
        }
        if let Some(channels) = &self.channels {
            subscription.channels = channels.clone().unwrap_or_default();
        }
        subscription.alias = self.alias.clone().unwrap_or(subscription.alias.take());
        subscription.description = self.description.clone().unwrap_or(subscription.description.take());
        subscription.filter = self.filter.clone().unwrap_or(subscription.filter.take());
        subscription.rate_limit = self.rate_limit.unwrap_or(subscription.rate_limit);
        subscription.format = self.format.clone().unwrap_or(subscription.format.take());
        self.check_beside(confidential, subscription.format_or(inherited))?;
        self.apply_to_confidential(confidential);
        if self.headers.is_some() {
            subscription.header_names = confidential.credentials.headers.names();
        }
        match self.active {
            Some(true) => subscription.resume(now),
            Some(false) => subscription.pause(policy, now),
            None => {}
        }
        Ok(())
    }

    /// The stored credentials that would go further than `reach`. Ask before [`Self::apply`].
    pub(crate) fn beyond_reach(
        &self,
        subscription: &Subscription,
        stored: &Confidential,
        reach: Reach,
    ) -> Vec<InvalidField> {
        let leaves = |reach: Reach| self.url.as_ref().is_some_and(|new| !reach.covers(&subscription.url, new));
        // The client's certificate is shown to the token server too.
        let asks_elsewhere = |reach: Reach| {
            let mut known = stored.token_url().into_iter().chain([subscription.url.as_str()]);
            self.token_url().is_some_and(|new| !known.any(|old| reach.covers(old, new)))
        };
        // An authority alone is no credential, and is trusted for a whole host.
        let has_key = stored.access.tls.as_ref().is_some_and(|tls| tls.key.is_some());
        let tls_reach = if has_key { reach } else { Reach::SameHost };

        let keeps_headers = self.headers.is_none() && !subscription.header_names.is_empty();
        let keeps_auth = self.auth.is_none() && stored.access.auth.is_some();
        let keeps_tls = self.tls.is_none() && stored.access.tls.is_some();
        let exposed = [
            ("headers", keeps_headers && leaves(reach)),
            ("auth", keeps_auth && leaves(reach)),
            ("tls", keeps_tls && (leaves(tls_reach) || asks_elsewhere(tls_reach))),
        ];
        let place = if leaves(Reach::SameHost) { "host" } else { "URL" };
        let refusal = |(field, _)| {
            let remedy = format!("send {field} again with the new URL, or null to clear it");
            InvalidField::new(field, format!("what is stored is not sent to a new {place}; {remedy}"))
        };
        exposed.into_iter().filter(|(_, is_exposed)| *is_exposed).map(refusal).collect()
    }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"graceSeconds": 3600})))]
pub struct Rotation {
    #[schema(value_type = Option<Secret>)]
    pub secret: Option<SecretString>,
    /// Of a secret that is made. By default, an ed25519 secret is followed by another.
    pub key_type: Option<KeyType>,
    /// How long the old secret goes on signing: 24 hours by default, at most 30 days.
    pub grace_seconds: Option<u64>,
}

impl Rotation {
    /// The secret that follows `current`.
    pub fn next_secret(&self, current: &Secret, random: &Secret, format: &Format) -> Result<Secret, InvalidField> {
        let kept_type = (self.secret.is_none() && current.public_key().is_some()).then_some(KeyType::Ed25519);
        SecretChoice { text: self.secret.as_ref(), key_type: self.key_type.or(kept_type) }.or_random(random, format)
    }

    pub fn grace(&self) -> Result<Duration, InvalidField> {
        let grace = Some(self.grace_seconds.map_or(hours(24), seconds)).filter(|grace| *grace <= LONGEST_GRACE);
        grace.ok_or_else(|| InvalidField::new("graceSeconds", "must be from 0 to 2592000, which is 30 days"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::samples::*;

    fn change(subscription: &mut Subscription, fields: Value) -> Result<(), InvalidField> {
        let change: SubscriptionChange = serde_json::from_value(fields).unwrap();
        let (secret, url) = (Secret::from_random([0; 32]), change.url.as_deref().map(url));
        let (format, brand) = Default::default();
        let mut confidential = NewSubscription::default().confidential(&secret, &format, &brand).unwrap();
        InvalidField::first_of(change.beyond_reach(subscription, &confidential, Reach::SameHost))?;
        change.apply(subscription, &mut confidential, url.as_ref(), &format, &policy(json!({})), at(0))
    }

    #[test]
    fn stored_headers_do_not_follow_a_url_to_another_host() {
        for (fields, is_allowed) in [
            (json!({"url": "http://localhost:81/other"}), true),
            (json!({"url": "http://other.localhost/hook"}), false),
            (json!({"url": "http://other.localhost/hook", "headers": null}), true),
            (json!({"url": "http://other.localhost/hook", "headers": {"X-Token": "new"}}), true),
        ] {
            let mut subscription = subscription();
            change(&mut subscription, json!({"headers": {"X-Token": "old"}})).unwrap();
            assert_eq!(change(&mut subscription, fields.clone()).is_ok(), is_allowed, "{fields}");
            assert_eq!(subscription.url == URL, !is_allowed);
        }
    }

    #[test]
    fn a_field_that_is_left_out_stays_and_null_clears_it() {
        let mut subscription = subscription();
        change(&mut subscription, json!({"description": "shop", "rateLimit": 5})).unwrap();
        change(&mut subscription, json!({"rateLimit": null})).unwrap();
        assert_eq!((subscription.description.unwrap().as_str(), subscription.rate_limit), ("shop", None));
    }
}
