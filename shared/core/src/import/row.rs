//! One row of an import: a subscription, with its account.

use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::import::row_account;
use crate::import::row_account::RowAccount;
use crate::render::access::Auth;
use crate::render::format::Format;
use crate::render::signing::OldSecret;
use crate::subscription::Subscription;
use crate::subscription::change::NewSubscription;
use crate::subscription::confidential::Confidential;
use crate::subscription::url_rules::pasted_url;
use crate::value::invalid::without_value;

/// The most rows in one call.
pub const MAX_ROWS: usize = 100;

pub struct ImportRow {
    pub owner: RowAccount,
    pub new: NewSubscription,
    /// Earlier secrets that go on signing for a while, as after a rotation.
    pub old_secrets: Vec<OldSecret>,
    /// The subscription's fields as JSON with sorted keys, by which rows are compared and ordered.
    pub(crate) canonical_json: String,
}

/// Why a row was refused. The reason never quotes a value, since a secret may have slipped into any column.
#[derive(Debug, PartialEq, Eq)]
pub struct BadRow {
    pub field: String,
    pub why: String,
}

impl ImportRow {
    /// Parses one row, which is a JSON object. A field that is `null` counts as left out.
    pub fn read(row: Value) -> Result<Self, BadRow> {
        let bad = |field: &str, why: &str| BadRow { field: field.into(), why: why.into() };
        let Value::Object(mut fields) = row else { return Err(bad("row", "must be a JSON object")) };
        fields.retain(|_, value| !value.is_null());
        if let Some(name) = ["account", "url"].into_iter().find(|name| !fields.contains_key(*name)) {
            return Err(bad(name, "is missing; every row needs an account and a url"));
        }

        // A database's ids are often numbers.
        for name in ["account", "id"] {
            if let Some(value) = fields.get_mut(name).filter(|value| value.is_u64()) {
                *value = value.to_string().into();
            }
        }

        let account_fields: Map<_, _> =
            row_account::FIELDS.iter().filter_map(|name| fields.remove_entry(*name)).collect();
        let old_secrets = fields.remove("oldSecrets").map_or(Ok(Vec::new()), serde_json::from_value);
        let old_secrets =
            old_secrets.map_err(|_| bad("oldSecrets", r#"must be a list of {"secret": TEXT, "until": TIME}"#))?;
        let mut subscription_fields = Value::Object(fields);
        let owner = deserialize_without_quoting(&account_fields.into())?;
        let new = deserialize_without_quoting(&subscription_fields)?;
        let mut row = Self { owner, new, old_secrets, canonical_json: String::new() };
        row.normalize_url();

        subscription_fields["url"] = json!(row.new.url);
        subscription_fields["auth"] = json!(row.new.auth);
        subscription_fields.sort_all_objects();
        Ok(Self { canonical_json: subscription_fields.to_string(), ..row })
    }

    /// Rewrites the URL as it would be stored. Many webhook senders keep a user and a password in the URL, so these
    /// move to `auth`, unless the row has its own.
    fn normalize_url(&mut self) {
        let Ok(mut url) = pasted_url(&self.new.url) else { return };
        let decoded = |part: &str| percent_decode_str(part).decode_utf8().ok().map(String::from);
        if self.new.auth.is_none()
            && let Some((user, password)) = decoded(url.username()).zip(decoded(url.password().unwrap_or_default()))
            && !(user.is_empty() && password.is_empty())
            && url.set_username("").and(url.set_password(None)).is_ok()
        {
            self.new.auth = Some(Auth::Basic { user, password });
        }
        self.new.url = url.into();
    }

    /// The fields in which the `stored` subscription differs from what this row would create. `inherited` is the
    /// account's format.
    pub(crate) fn differences(
        &self,
        stored: &Subscription,
        Confidential { credentials, access }: &Confidential,
        inherited: &Format,
    ) -> Vec<&'static str> {
        let new = &self.new;
        let is_stored_secret = |text: &str| [text, text.trim()].contains(&credentials.secret.expose());
        let fields = [
            ("active", new.active.unwrap_or(true) == stored.is_active()),
            ("alias", new.alias == stored.alias),
            ("auth", new.auth == access.auth),
            ("channels", new.channels.clone().unwrap_or_default() == stored.channels),
            ("description", new.description == stored.description),
            ("events", new.events.clone().unwrap_or_default() == stored.events),
            ("filter", new.filter == stored.filter),
            ("format", new.format.as_ref().unwrap_or(inherited) == stored.format_or(inherited)),
            ("headers", new.headers.clone().unwrap_or_default() == credentials.headers),
            ("metadata", new.metadata.clone().unwrap_or_default() == stored.metadata),
            ("rateLimit", new.rate_limit == stored.rate_limit),
            ("secret", new.secret.as_ref().is_none_or(|text| is_stored_secret(text.expose_secret()))),
            ("tls", new.tls == access.tls),
            ("url", new.url == stored.url),
        ];
        fields.into_iter().filter(|(_, is_same)| !is_same).map(|(name, _)| name).collect()
    }
}

/// Deserializes `fields`. An error names the field, but does not quote its value.
fn deserialize_without_quoting<T: DeserializeOwned>(fields: &Value) -> Result<T, BadRow> {
    serde_path_to_error::deserialize(fields)
        .map_err(|error| BadRow { field: error.path().to_string(), why: without_value(&error.inner().to_string()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_the_url_becomes_basic_authentication() {
        let row = ImportRow::read(json!({"account": 7, "url": " https://me:p%40ss+@A.test"})).unwrap();
        assert_eq!((row.owner.account.as_str(), row.new.url.as_str()), ("7", "https://a.test/"));
        assert_eq!(json!(row.new.auth), json!({"type": "basic", "user": "me", "password": "p@ss+"}));
    }

    #[test]
    fn a_refusal_repeats_no_value() {
        let secret = "hunter2, expected hunter2";
        let misplaced =
            ["account", "id", "events", "active", "keyType", "format", "auth", "tls", "rateLimit", "policy"];
        let nested = [
            ("secret", json!(22222222)),
            ("auth", json!({"type": secret})),
            ("auth", json!({"type": "basic", "user": "u", "password": 22222222})),
            ("format", json!({"signature": secret})),
            ("headers", json!({"X-Token": 22222222})),
        ];
        for (field, value) in misplaced.map(|field| (field, json!(secret))).into_iter().chain(nested) {
            let mut row = json!({"account": "a", "url": "https://a.test/"});
            row[field] = value;
            let bad = ImportRow::read(row).err().unwrap();
            assert!(bad.field.starts_with(field) && !bad.why.contains("hunter") && !bad.why.contains("222"), "{bad:?}");
        }
    }
}
