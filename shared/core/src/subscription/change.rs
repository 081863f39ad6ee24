//! What an account can ask of a subscription: a new one, or a change.

use secrecy::SecretString;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::account::Account;
use crate::account::policy::{Policy, present};
use crate::render::access::{Access, Auth};
use crate::render::format::Format;
use crate::render::headers::CustomHeaders;
use crate::render::secret::{KeyType, Secret, SecretChoice};
use crate::render::signing::Credentials;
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
use crate::value::time::Time;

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

    /// Validates everything but the URLs, and returns the parts that are stored encrypted. `random` becomes the secret
    /// unless the request has one. `format` is the format that the subscription will use.
    pub fn confidential(&self, random: &Secret, format: &Format, brand: &Brand) -> Result<Confidential, InvalidField> {
        let mistakes =
            mistakes_in(self.alias.as_ref(), self.headers.as_ref(), self.auth.as_ref(), self.tls.as_ref(), brand);
        InvalidField::first_of(mistakes)?;

        let secret = self.secret_choice().or_random(random, format)?;
        let headers = self.headers.clone().unwrap_or_default();
        let confidential = Confidential {
            credentials: Credentials { secret, retired: Vec::new(), headers },
            access: Access { auth: self.auth.clone(), tls: self.tls.clone() },
        };
        confidential.check_header_conflicts(format)?;
        Ok(confidential)
    }

    /// Builds the record to store. `url` is the request's URL after it has passed the URL guard.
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
            warnings: Default::default(),
            trim: None,
            waiting_from: Time::MIN,
            recounts: 0,
            replay_lock: None,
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

/// The mistakes in the fields that a new subscription and a change have in common.
fn mistakes_in(
    alias: Option<&Alias>,
    headers: Option<&CustomHeaders>,
    auth: Option<&Auth>,
    tls: Option<&Tls>,
    brand: &Brand,
) -> Vec<InvalidField> {
    let reserved = headers.and_then(|headers| headers.refuse_reserved(brand).err());
    let mut mistakes = Vec::from_iter(reserved.map(|why| InvalidField::new("headers", why.0)));
    mistakes.extend(alias.and_then(|alias| alias.refuse_prefix(ENDPOINT_PREFIX).err()));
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
    /// Validates whatever can be checked without the stored subscription and the URL guard.
    pub fn check(&self, brand: &Brand) -> Result<(), InvalidField> {
        InvalidField::first_of(self.mistakes(brand))
    }

    /// Every mistake that [`check`](Self::check) looks for, and not only the first.
    pub fn mistakes(&self, brand: &Brand) -> Vec<InvalidField> {
        mistakes_in(
            self.alias.as_ref().and_then(Option::as_ref),
            self.headers.as_ref().and_then(Option::as_ref),
            self.auth.as_ref().and_then(Option::as_ref),
            self.tls.as_ref().and_then(Option::as_ref),
            brand,
        )
    }

    /// Refuses the change if a header would then be set in two places. `format` is the format after the change.
    ///
    /// A change that leaves `headers`, `format` and `auth` alone always passes. Otherwise a conflict that came from a
    /// change of the account's format would make even a pause fail.
    pub fn check_header_conflicts(&self, stored: &Confidential, format: &Format) -> Result<(), InvalidField> {
        if self.headers.is_none() && self.format.is_none() && self.auth.is_none() {
            return Ok(());
        }
        let mut changed = stored.clone();
        self.apply_to_confidential(&mut changed);
        changed.check_header_conflicts(format)
    }

    fn apply_to_confidential(&self, Confidential { credentials, access }: &mut Confidential) {
        if let Some(headers) = &self.headers {
            credentials.headers = headers.clone().unwrap_or_default();
        }
        set_if_given(&mut access.auth, &self.auth);
        set_if_given(&mut access.tls, &self.tls);
    }

    /// The URL of the OAuth2 token server, if the change names one.
    pub fn token_url(&self) -> Option<&str> {
        self.auth.as_ref()?.as_ref()?.token_url()
    }

    /// Applies the change to `subscription` and its decrypted `confidential` parts. After an error, `subscription` may
    /// be partly changed.
    ///
    /// `url` is the change's URL, if any, after it has passed the URL guard. `inherited` is the account's format.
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
        set_if_given(&mut subscription.alias, &self.alias);
        set_if_given(&mut subscription.description, &self.description);
        set_if_given(&mut subscription.filter, &self.filter);
        set_if_given(&mut subscription.rate_limit, &self.rate_limit);
        set_if_given(&mut subscription.format, &self.format);

        self.check_header_conflicts(confidential, subscription.format_or(inherited))?;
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

    /// A refusal for each of the stored `headers`, `auth` and `tls` that this change would send further than `reach`
    /// allows. `subscription` and `stored` are the state before the change.
    pub(crate) fn credential_leaks(
        &self,
        subscription: &Subscription,
        stored: &Confidential,
        reach: Reach,
    ) -> Vec<InvalidField> {
        let url_leaves = |reach: Reach| self.url.as_ref().is_some_and(|new| !reach.covers(&subscription.url, new));
        // The client's certificate is shown to the token server too.
        let token_url_leaves = |reach: Reach| {
            let mut trusted_urls = stored.token_url().into_iter().chain([subscription.url.as_str()]);
            self.token_url().is_some_and(|new| !trusted_urls.any(|old| reach.covers(old, new)))
        };
        // A certificate authority without a client key is no credential, so it may follow the URL within its host.
        let has_key = stored.access.tls.as_ref().is_some_and(|tls| tls.key.is_some());
        let tls_reach = if has_key { reach } else { Reach::SameHost };

        let keeps_headers = self.headers.is_none() && !subscription.header_names.is_empty();
        let keeps_auth = self.auth.is_none() && stored.access.auth.is_some();
        let keeps_tls = self.tls.is_none() && stored.access.tls.is_some();
        let exposed = [
            ("headers", keeps_headers && url_leaves(reach)),
            ("auth", keeps_auth && url_leaves(reach)),
            ("tls", keeps_tls && (url_leaves(tls_reach) || token_url_leaves(tls_reach))),
        ];

        let place = if url_leaves(Reach::SameHost) { "host" } else { "URL" };
        let refusal = |(field, _)| {
            let remedy = format!("send {field} again with the new URL, or null to clear it");
            InvalidField::new(field, format!("what is stored is not sent to a new {place}; {remedy}"))
        };
        exposed.into_iter().filter(|(_, is_exposed)| *is_exposed).map(refusal).collect()
    }
}

/// Overwrites `field`, unless the change left it out.
fn set_if_given<T: Clone>(field: &mut T, given: &Option<T>) {
    if let Some(value) = given {
        *field = value.clone();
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
        InvalidField::first_of(change.credential_leaks(subscription, &confidential, Reach::SameHost))?;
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
