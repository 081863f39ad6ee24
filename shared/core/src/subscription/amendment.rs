//! Changing only a part of a subscription's headers, `auth` or `tls`. The stored values cannot be read back, so a form
//! cannot send them whole.

use std::collections::BTreeMap;

use crate::render::access::{Auth, Oauth2};
use crate::render::tls::Tls;
use crate::subscription::Subscription;
use crate::subscription::change::SubscriptionChange;
use crate::subscription::confidential::{Confidential, Reach};
use crate::value::invalid::InvalidField;

/// A partial change of headers, `auth` and `tls`. Whatever the amendment leaves out keeps its stored value.
#[derive(Clone, Default)]
pub struct Amendment {
    /// The headers to set. A header whose value is `None` is removed.
    pub headers: BTreeMap<String, Option<String>>,
    /// The new `auth`. Its empty fields keep their stored values, unless it is of another type or names another token
    /// server.
    pub auth: Option<Auth>,
    /// This field, `certificate` and `key` are the parts of `tls`. `None` keeps a part, and `Some(None)` removes it.
    pub ca: Option<Option<String>>,
    pub certificate: Option<Option<String>>,
    pub key: Option<Option<String>>,
}

/// The result of merging an [`Amendment`] with the stored values.
pub struct Amended {
    /// The change to apply, in which the amended headers, `auth` and `tls` are complete.
    pub change: SubscriptionChange,
    /// Like `change`, but with headers, `auth` and `tls` only where the user entered them in full, so that they hold no
    /// stored value.
    entered: SubscriptionChange,
}

impl Amendment {
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.auth.is_none() && !self.touches_tls()
    }

    /// The URL of the OAuth2 token server that the amendment names, which has to pass the URL guard.
    pub fn token_url(&self) -> Option<&str> {
        self.auth.as_ref()?.token_url().filter(|url| !url.is_empty())
    }

    /// Merges the amendment with the `stored` values, and adds the result to the change `base`.
    pub fn merge(&self, base: &SubscriptionChange, stored: &Confidential) -> Result<Amended, InvalidField> {
        let mut change = base.clone();
        let mut entered = base.clone();

        if !self.headers.is_empty() {
            let headers = stored.credentials.headers.edited(&self.headers);
            let headers = headers.map_err(|why| InvalidField::new("headers", why.0))?;
            let is_all_new = headers.names().iter().all(|name| self.headers.contains_key(name));
            change.headers = Some(Some(headers));
            entered.headers = if is_all_new { change.headers.clone() } else { None };
        }

        if let Some(typed) = &self.auth {
            // No stored value may follow a new URL. So an OAuth2 client that is entered in full along with a URL is
            // taken as it is, without the stored optional fields.
            let is_entered_again =
                base.url.is_some() && matches!(typed, Auth::Oauth2(_)) && typed.mistakes().is_empty();
            let auth = match &stored.access.auth {
                Some(stored_auth) if !is_entered_again => merge_auth(typed, stored_auth),
                _ => typed.clone(),
            };
            let is_all_new = auth == *typed;
            change.auth = Some(Some(auth));
            entered.auth = if is_all_new { change.auth.clone() } else { None };
        }

        if self.touches_tls() {
            let tls = self.merge_tls(stored.access.tls.as_ref());
            let is_all_new = tls == self.merge_tls(None);
            change.tls = Some(tls);
            entered.tls = if is_all_new { change.tls.clone() } else { None };
        }
        Ok(Amended { change, entered })
    }

    fn touches_tls(&self) -> bool {
        self.ca.is_some() || self.certificate.is_some() || self.key.is_some()
    }

    /// The `stored` TLS settings with the amended parts replaced. `None` if no part is left.
    fn merge_tls(&self, stored: Option<&Tls>) -> Option<Tls> {
        let kept = |field: fn(&Tls) -> &Option<String>| stored.and_then(|stored| field(stored).clone());
        let tls = Tls {
            ca: self.ca.clone().unwrap_or(kept(|tls| &tls.ca)),
            certificate: self.certificate.clone().unwrap_or(kept(|tls| &tls.certificate)),
            key: self.key.clone().unwrap_or(kept(|tls| &tls.key)),
        };
        (!tls.field_names().is_empty()).then_some(tls)
    }
}

impl Amended {
    /// A refusal for each of headers, `auth` and `tls` that would send a stored value further than `reach` allows. A
    /// field that keeps only some of its stored values is as restricted as a field that keeps them all.
    pub fn credential_leaks(
        &self,
        subscription: &Subscription,
        stored: &Confidential,
        reach: Reach,
    ) -> Vec<InvalidField> {
        self.entered.credential_leaks(subscription, stored, reach)
    }
}

/// `typed`, with its empty fields filled from `stored`. Nothing is filled in if `typed` is of another type or names
/// another token server.
fn merge_auth(typed: &Auth, stored: &Auth) -> Auth {
    let or_stored = |typed: &String, stored: &String| if typed.is_empty() { stored.clone() } else { typed.clone() };
    match (typed, stored) {
        (Auth::Basic { user, password }, Auth::Basic { user: old_user, password: old_password }) => {
            Auth::Basic { user: or_stored(user, old_user), password: or_stored(password, old_password) }
        }
        (Auth::Oauth2(new), Auth::Oauth2(old)) if new.token_url.is_empty() || new.token_url == old.token_url => {
            let mut params = old.params.clone();
            params.0.extend(new.params.0.clone());
            Auth::Oauth2(Oauth2 {
                token_url: old.token_url.clone(),
                client_id: or_stored(&new.client_id, &old.client_id),
                client_secret: or_stored(&new.client_secret, &old.client_secret),
                scope: new.scope.clone().or(old.scope.clone()),
                audience: new.audience.clone().or(old.audience.clone()),
                params,
            })
        }
        _ => typed.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::render::access::Access;
    use crate::render::secret::Secret;
    use crate::render::signing::Credentials;
    use crate::samples::*;

    fn client(token_url: &str, id: &str, secret: &str) -> Auth {
        let fields = json!({"type": "oauth2", "tokenUrl": token_url, "clientId": id, "clientSecret": secret});
        serde_json::from_value(fields).unwrap()
    }

    /// The amended parts as JSON, and those that may not follow a new URL.
    fn amended(amendment: Amendment) -> (Value, Vec<&'static str>) {
        let headers = serde_json::from_value(json!({"A": "1", "B": "2"})).unwrap();
        let tls = serde_json::from_value(json!({"ca": "ca", "certificate": "old", "key": "key"})).unwrap();
        let stored = Confidential {
            credentials: Credentials { secret: Secret::from_random([0; 32]), retired: Vec::new(), headers },
            access: Access { auth: Some(client("https://id.test/", "id", "secret")), tls },
        };
        let subscription = Subscription { header_names: stored.credentials.headers.names(), ..subscription() };
        let moving = SubscriptionChange { url: Some("http://localhost/other".into()), ..Default::default() };
        let amended = amendment.merge(&moving, &stored).unwrap();
        let refused = amended.credential_leaks(&subscription, &stored, Reach::SameUrl);
        let SubscriptionChange { headers, auth, tls, .. } = amended.change;
        (json!({"headers": headers, "auth": auth, "tls": tls}), refused.iter().map(|one| one.field).collect())
    }

    #[test]
    fn what_is_not_touched_stays_and_does_not_follow_a_new_url() {
        let (parts, refused) = amended(Amendment {
            headers: [("C".into(), Some("3".into())), ("a".into(), None)].into(),
            auth: Some(client("", "other", "")),
            certificate: Some(Some("new".into())),
            ..Amendment::default()
        });
        assert_eq!(parts["headers"], json!({"B": "2", "C": "3"}));
        assert_eq!(parts["auth"], json!(client("https://id.test/", "other", "secret")));
        assert_eq!(parts["tls"], json!({"ca": "ca", "certificate": "new", "key": "key"}));
        assert_eq!(refused, ["headers", "auth", "tls"]);
    }

    #[test]
    fn another_token_server_gets_no_stored_secret_and_what_is_entered_whole_may_move() {
        let (parts, refused) = amended(Amendment {
            headers: [("A".into(), Some("new".into())), ("B".into(), None)].into(),
            auth: Some(client("https://mine.test/", "id", "")),
            certificate: Some(Some("new".into())),
            key: Some(Some("new key".into())),
            ca: Some(None),
        });
        assert_eq!((&parts["auth"]["clientSecret"], &parts["tls"]["ca"]), (&json!(""), &json!(null)));
        assert_eq!(refused, Vec::<&str>::new());
    }
}
