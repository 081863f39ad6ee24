//! Changing a part of a subscription's headers, `auth` or `tls`. Those cannot be read back, so a form cannot send them whole.

use std::collections::BTreeMap;

use crate::render::access::{Auth, Oauth2};
use crate::render::tls::Tls;
use crate::subscription::Subscription;
use crate::subscription::change::SubscriptionChange;
use crate::subscription::confidential::{Confidential, Reach};
use crate::value::invalid::InvalidField;

/// What it leaves out stays as it is stored.
#[derive(Clone, Default)]
pub struct Amendment {
    /// Each is set, or removed if it has no value.
    pub headers: BTreeMap<String, Option<String>>,
    /// Its empty fields keep their values, unless it is of another type or names another token server.
    pub auth: Option<Auth>,
    pub ca: Option<Option<String>>,
    pub certificate: Option<Option<String>>,
    pub key: Option<Option<String>>,
}

/// A change, with an amendment and what is stored made whole in it.
pub struct Amended {
    pub change: SubscriptionChange,
    /// `change` without those of its headers, `auth` and `tls` that still hold something that was stored.
    entered: SubscriptionChange,
}

impl Amendment {
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.auth.is_none() && !self.touches_tls()
    }

    /// A token server that it names must pass the guard.
    pub fn token_url(&self) -> Option<&str> {
        self.auth.as_ref()?.token_url().filter(|url| !url.is_empty())
    }

    pub fn applied(&self, to: &SubscriptionChange, stored: &Confidential) -> Result<Amended, InvalidField> {
        let (mut change, mut entered) = (to.clone(), to.clone());
        if !self.headers.is_empty() {
            let headers = stored.credentials.headers.edited(&self.headers);
            let headers = headers.map_err(|why| InvalidField::new("headers", why.0))?;
            let is_all_new = headers.names().iter().all(|name| self.headers.contains_key(name));
            change.headers = Some(Some(headers));
            entered.headers = change.headers.clone().filter(|_| is_all_new);
        }
        if let Some(typed) = &self.auth {
            // Nothing hidden may follow a new URL, so a client that is entered again for one is taken as it is.
            let is_entered_again = to.url.is_some() && matches!(typed, Auth::Oauth2(_)) && typed.mistakes().is_empty();
            let kept = stored.access.auth.as_ref().filter(|_| !is_entered_again);
            let auth = kept.map_or(typed.clone(), |stored| filled_from(typed, stored));
            entered.auth = (auth == *typed).then(|| Some(auth.clone()));
            change.auth = Some(Some(auth));
        }
        if self.touches_tls() {
            let tls = self.tls_over(stored.access.tls.as_ref());
            entered.tls = (tls == self.tls_over(None)).then(|| tls.clone());
            change.tls = Some(tls);
        }
        Ok(Amended { change, entered })
    }

    fn touches_tls(&self) -> bool {
        self.ca.is_some() || self.certificate.is_some() || self.key.is_some()
    }

    fn tls_over(&self, stored: Option<&Tls>) -> Option<Tls> {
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
    /// What stays of a part may go no further than the whole part could.
    pub fn beyond_reach(&self, subscription: &Subscription, stored: &Confidential, reach: Reach) -> Vec<InvalidField> {
        self.entered.beyond_reach(subscription, stored, reach)
    }
}

fn filled_from(typed: &Auth, stored: &Auth) -> Auth {
    let or = |typed: &String, stored: &String| if typed.is_empty() { stored.clone() } else { typed.clone() };
    match (typed, stored) {
        (Auth::Basic { user, password }, Auth::Basic { user: old_user, password: old_password }) => {
            Auth::Basic { user: or(user, old_user), password: or(password, old_password) }
        }
        (Auth::Oauth2(new), Auth::Oauth2(old)) if new.token_url.is_empty() || new.token_url == old.token_url => {
            let mut params = old.params.clone();
            params.0.extend(new.params.0.clone());
            Auth::Oauth2(Oauth2 {
                token_url: old.token_url.clone(),
                client_id: or(&new.client_id, &old.client_id),
                client_secret: or(&new.client_secret, &old.client_secret),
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
        let amended = amendment.applied(&moving, &stored).unwrap();
        let refused = amended.beyond_reach(&subscription, &stored, Reach::SameUrl);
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
