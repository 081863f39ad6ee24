//! Copies one application with its endpoints. It writes through `/v1`, where their ids can be kept.

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};
use surehook_core::import::row::MAX_ROWS;
use surehook_core::value::ids::{AccountId, Alias, SubscriptionId};

use crate::client::{CommandError, split_refusal, text, with_retries, without_nulls};
use crate::from_svix::report::{CopyOutcome, ItemKind, compare_existing};
use crate::from_svix::rows::{Converted, SvixEndpoint};
use crate::from_svix::{SvixImport, rows};

impl SvixImport {
    /// Copies an application and its endpoints, and adds the outcome of each to the report.
    pub(crate) async fn copy_application(&self, application: &Value) -> Result<()> {
        let name = display_name(application);
        let id: AccountId = match text(&application["id"]).parse() {
            Ok(id) => id,
            Err(why) => {
                self.report.add(ItemKind::Applications, &name, CopyOutcome::Refused(format!("its id {why}")));
                return Ok(());
            }
        };
        // The application may have been deleted since it was listed.
        let Some(endpoints) = self.source.list_if_there::<Value>(&format!("/app/{id}/endpoint"), &[]).await? else {
            return Ok(());
        };
        let outcome = self.copy_account(&id, rows::account(application)).await?;
        let has_account = !matches!(outcome, CopyOutcome::Refused(_));
        self.report.add(ItemKind::Applications, &name, outcome);

        let mut rows = Vec::new();
        for fields in endpoints {
            let name = format!("{} of {name}", display_name(&fields));
            match text(&fields["id"]).parse::<SubscriptionId>() {
                Ok(endpoint_id) if has_account => {
                    let path = format!("/app/{id}/endpoint/{endpoint_id}");
                    if let Some(endpoint) = self.read_endpoint(&path, fields).await? {
                        rows.push((name, rows::row(id.as_str(), &endpoint)));
                    }
                }
                Ok(_) => self.report.add(
                    ItemKind::Endpoints,
                    &name,
                    CopyOutcome::Refused("its application was refused".into()),
                ),
                Err(why) => self.report.add(ItemKind::Endpoints, &name, CopyOutcome::Refused(format!("its id {why}"))),
            }
        }

        for chunk in rows.chunks(MAX_ROWS) {
            self.import_subscriptions(chunk).await?;
        }
        Ok(())
    }

    /// Reads an endpoint's secret, headers and transformation. `None` if the endpoint has been deleted since it was
    /// listed.
    async fn read_endpoint(&self, path: &str, fields: Value) -> Result<Option<SvixEndpoint>> {
        let part = async |name: &str| self.source.get::<Value>(&format!("{path}/{name}"), &[]).await;
        let secret = part("secret").await?;
        let headers = part("headers").await?;
        let (Some(secret), Some(headers)) = (secret, headers) else { return Ok(None) };
        let transformation = part("transformation").await?.unwrap_or_default();
        Ok(Some(SvixEndpoint { fields, secret, headers, transformation }))
    }

    /// What Surehook has at `path`, or `None` if there is nothing.
    pub(crate) async fn stored(&self, path: &str) -> Result<Option<Value>, CommandError> {
        match with_retries(async || self.api.get(path, &()).await).await {
            Err(CommandError::Refused { status: 404, .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Creates an application's account. If the account exists, only compares the two.
    async fn copy_account(&self, id: &AccountId, Converted { fields, omissions }: Converted) -> Result<CopyOutcome> {
        let path = format!("/v1/accounts/{id}");
        if let Some(stored) = self.stored(&path).await? {
            let names = [("name", "name"), ("uid", "alias"), ("metadata", "metadata"), ("its rate", "rateLimit")];
            return Ok(compare_existing(names.map(|(shown, field)| (shown, stored[field] == fields[field]))));
        }

        let uid = text(&fields["alias"]);
        if uid.parse::<Alias>().is_ok()
            && let Some(other) = self.stored(&format!("/api/v1/app/{uid}")).await?
            // Another import may have just created this very account.
            && other["id"] != id.as_str()
        {
            return Ok(CopyOutcome::Refused(format!("its uid names the account {} here", text(&other["id"]))));
        }

        let put = async || self.api.call(Method::PUT, &path, &fields).await;
        let created = if self.dry_run { Ok(Value::Null) } else { with_retries(put).await };
        Ok(split_refusal(created)?.map_or_else(CopyOutcome::Refused, |_| CopyOutcome::Created(omissions)))
    }

    /// Removes a row's `events` if they name a type that this dry run has not registered. A strict catalog would refuse
    /// such a row, though a real run would not.
    fn without_unregistered_types(&self, mut row: Value) -> Value {
        let unregistered = self.unregistered_types.borrow();
        if row["events"].as_array().is_some_and(|types| types.iter().any(|name| unregistered.contains(text(name)))) {
            row["events"] = Value::Null;
        }
        row
    }

    /// Imports `rows` in one call, and adds their outcomes to the report. Each row comes with its name in the report.
    async fn import_subscriptions(&self, rows: &[(String, Converted)]) -> Result<()> {
        let fields: Vec<_> = rows.iter().map(|(_, row)| self.without_unregistered_types(row.fields.clone())).collect();
        let body = without_nulls(json!({
            "rows": fields, "dryRun": self.dry_run, "allowUnresolved": true,
            "restoreDeleted": self.restore_deleted.then_some(true),
        }));
        let import = async || {
            let answer = self.api.call(Method::POST, "/v1/admin/imports", &body).await?;
            let results = answer["data"].as_array().cloned().unwrap_or_default();
            let is_complete =
                results.len() == rows.len() && results.iter().all(|result| result["error"]["status"] != 503);
            if !is_complete {
                return Err(CommandError::Refused {
                    status: 503,
                    detail: "Surehook could not store some endpoints".into(),
                });
            }
            Ok(results)
        };

        for ((name, Converted { omissions, .. }), result) in rows.iter().zip(with_retries(import).await?) {
            let outcome = match result["created"].as_bool() {
                Some(true) => CopyOutcome::Created(omissions.clone()),
                Some(false) if result["deleted"] == true => CopyOutcome::Deleted,
                // Nobody has completed the subscription since an earlier import, or an earlier try created it and its
                // answer was lost.
                Some(false) if result["differs"] == json!([]) && !omissions.is_empty() => {
                    CopyOutcome::StillIncomplete(omissions.clone())
                }
                Some(false) => CopyOutcome::Existing(serde_json::from_value(result["differs"].clone())?),
                None => CopyOutcome::Refused(text(&result["error"]["detail"]).to_owned()),
            };
            self.report.add(ItemKind::Endpoints, name, outcome);
        }
        Ok(())
    }
}

/// How the report names an application or an endpoint: by its id, and its uid if it has one.
fn display_name(fields: &Value) -> String {
    let id = text(&fields["id"]);
    fields["uid"].as_str().map_or(id.to_owned(), |uid| format!("{id} ({uid})"))
}
