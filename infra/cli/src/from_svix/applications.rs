//! Copies one application with its endpoints, through `/v1`, where their ids can be kept.

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};
use surehook_core::import::row::MAX_ROWS;
use surehook_core::value::ids::{AccountId, Alias, SubscriptionId};

use crate::client::{Failure, given, patiently, text, unless_refused};
use crate::from_svix::report::{Kind, Outcome, differing};
use crate::from_svix::rows::{Converted, Endpoint};
use crate::from_svix::{Copy, rows};

impl Copy {
    pub(crate) async fn application(&self, application: &Value) -> Result<()> {
        let name = named(application);
        let id: AccountId = match text(&application["id"]).parse() {
            Ok(id) => id,
            Err(why) => {
                self.report.add(Kind::Applications, &name, Outcome::Refused(format!("its id {why}")));
                return Ok(());
            }
        };
        // It may have been deleted since it was listed.
        let Some(endpoints) = self.source.list_if_there::<Value>(&format!("/app/{id}/endpoint"), &[]).await? else {
            return Ok(());
        };
        let outcome = self.account(&id, rows::account(application)).await?;
        let has_account = !matches!(outcome, Outcome::Refused(_));
        self.report.add(Kind::Applications, &name, outcome);

        let mut rows = Vec::new();
        for fields in endpoints {
            let name = format!("{} of {name}", named(&fields));
            match text(&fields["id"]).parse::<SubscriptionId>() {
                Ok(own) if has_account => {
                    let endpoint = self.endpoint(&format!("/app/{id}/endpoint/{own}"), fields).await?;
                    rows.extend(endpoint.map(|endpoint| (name, rows::row(id.as_str(), &endpoint))));
                }
                Ok(_) => {
                    self.report.add(Kind::Endpoints, &name, Outcome::Refused("its application was refused".into()))
                }
                Err(why) => self.report.add(Kind::Endpoints, &name, Outcome::Refused(format!("its id {why}"))),
            }
        }
        for some in rows.chunks(MAX_ROWS) {
            self.subscriptions(some).await?;
        }
        Ok(())
    }

    /// `None` if it has been deleted since it was listed.
    async fn endpoint(&self, path: &str, fields: Value) -> Result<Option<Endpoint>> {
        let part = async |name: &str| self.source.get::<Value>(&format!("{path}/{name}"), &[]).await;
        let Some((secret, headers)) = part("secret").await?.zip(part("headers").await?) else { return Ok(None) };
        Ok(Some(Endpoint {
            fields,
            secret,
            headers,
            transformation: part("transformation").await?.unwrap_or_default(),
        }))
    }

    pub(crate) async fn stored(&self, path: &str) -> Result<Option<Value>, Failure> {
        match patiently(async || self.api.get(path, &()).await).await {
            Err(Failure::Refused { status: 404, .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    async fn account(&self, id: &AccountId, Converted { fields, gaps }: Converted) -> Result<Outcome> {
        let path = format!("/v1/accounts/{id}");
        if let Some(stored) = self.stored(&path).await? {
            let names = [("name", "name"), ("uid", "alias"), ("metadata", "metadata"), ("its rate", "rateLimit")];
            return Ok(differing(names.map(|(shown, field)| (shown, stored[field] == fields[field]))));
        }
        let uid = text(&fields["alias"]);
        if uid.parse::<Alias>().is_ok()
            && let Some(other) = self.stored(&format!("/api/v1/app/{uid}")).await?
            // Another import may have just made it.
            && other["id"] != id.as_str()
        {
            return Ok(Outcome::Refused(format!("its uid names the account {} here", text(&other["id"]))));
        }
        let put = async || self.api.call(Method::PUT, &path, &fields).await;
        let created = if self.dry_run { Ok(Value::Null) } else { patiently(put).await };
        Ok(unless_refused(created)?.map_or_else(Outcome::Refused, |_| Outcome::Created(gaps)))
    }

    /// A dry run has registered no type, so a strict catalog would refuse the rows that name one.
    fn without_awaited_types(&self, mut row: Value) -> Value {
        let awaited = self.awaited_types.borrow();
        if row["events"].as_array().is_some_and(|all| all.iter().any(|name| awaited.contains(text(name)))) {
            row["events"] = Value::Null;
        }
        row
    }

    async fn subscriptions(&self, rows: &[(String, Converted)]) -> Result<()> {
        let fields: Vec<_> = rows.iter().map(|(_, row)| self.without_awaited_types(row.fields.clone())).collect();
        let body = given(json!({
            "rows": fields, "dryRun": self.dry_run, "allowUnresolved": true,
            "restoreDeleted": self.restore_deleted.then_some(true),
        }));
        let import = async || {
            let answer = self.api.call(Method::POST, "/v1/admin/imports", &body).await?;
            let results = answer["data"].as_array().cloned().unwrap_or_default();
            let is_whole = results.len() == rows.len() && results.iter().all(|result| result["error"]["status"] != 503);
            let unavailable =
                || Failure::Refused { status: 503, detail: "Surehook could not store some endpoints".into() };
            is_whole.then_some(results).ok_or_else(unavailable)
        };
        for ((name, Converted { gaps, .. }), result) in rows.iter().zip(patiently(import).await?) {
            let outcome = match result["created"].as_bool() {
                Some(true) => Outcome::Created(gaps.clone()),
                Some(false) if result["deleted"] == true => Outcome::Deleted,
                // Nobody has mended it since, or an earlier try made it and its answer was lost.
                Some(false) if result["differs"] == json!([]) && !gaps.is_empty() => {
                    Outcome::StillIncomplete(gaps.clone())
                }
                Some(false) => Outcome::Existing(serde_json::from_value(result["differs"].clone())?),
                None => Outcome::Refused(text(&result["error"]["detail"]).to_owned()),
            };
            self.report.add(Kind::Endpoints, name, outcome);
        }
        Ok(())
    }
}

fn named(thing: &Value) -> String {
    let id = text(&thing["id"]);
    thing["uid"].as_str().map_or(id.to_owned(), |uid| format!("{id} ({uid})"))
}
