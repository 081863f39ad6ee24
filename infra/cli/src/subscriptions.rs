//! `surehook webhooks`, `surehook failing` and `surehook reseal`.

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};
use surehook_core::render::format::Format;
use surehook_core::value::ids::{EventType, SubscriptionId};

use crate::accounts::delete;
use crate::client::{ApiClient, CommandError, text};
use crate::jobs::{report, watch};
use crate::moment::{Moment, duration};
use crate::subscription_flags::{CLEARABLE, SecretFlags, SubscriptionFlags};

#[derive(clap::Subcommand)]
pub(crate) enum Webhooks {
    /// List the subscriptions, with their health
    List,
    /// Show a subscription
    Get { id: SubscriptionId },
    /// Create a subscription, and show its secret once
    Create {
        url: String,
        #[arg(long)]
        id: Option<SubscriptionId>,
        #[command(flatten)]
        secret: SecretFlags,
        #[command(flatten)]
        fields: SubscriptionFlags,
    },
    /// Change the given fields
    Update {
        id: SubscriptionId,
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        fields: SubscriptionFlags,
        /// Remove a field. May be repeated
        #[arg(long, value_name = "FIELD", value_parser = CLEARABLE)]
        clear: Vec<String>,
    },
    /// Stop sending. What is waiting is closed as failed
    Pause { id: SubscriptionId },
    /// Turn it on again. Then `recover` sends what it has missed
    Resume { id: SubscriptionId },
    /// Count the events that it should have got and has not, and the deliveries that wait for a retry
    Missing {
        id: SubscriptionId,
        /// First dismiss what is missing now, so that `recover` leaves it out
        #[arg(long)]
        dismiss: bool,
    },
    /// Resend every missing event, and make every waiting retry now
    Recover {
        id: SubscriptionId,
        /// Return once the job has been started
        #[arg(long)]
        no_wait: bool,
    },
    /// Send it a ping event
    Ping {
        id: SubscriptionId,
        /// Send this event type's first example instead, marked as a test
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<EventType>,
    },
    /// Show its secret
    Secret { id: SubscriptionId },
    /// Give it a new secret
    Rotate {
        id: SubscriptionId,
        /// How long the old one goes on signing
        #[arg(long, default_value = "24h", value_parser = duration)]
        grace: Duration,
        #[command(flatten)]
        secret: SecretFlags,
    },
    /// Stop signing with the secrets that were rotated out
    DropOldSecret { id: SubscriptionId },
    /// Count its deliveries, up to the newest 2,000
    Stats {
        id: SubscriptionId,
        /// A time, a date, or an age such as 2h
        #[arg(long, value_name = "WHEN")]
        since: Option<Moment>,
        #[arg(long, value_name = "WHEN")]
        until: Option<Moment>,
    },
    /// Delete it, with its log
    Delete { id: SubscriptionId },
}

impl Webhooks {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let path = |id: &SubscriptionId| format!("/v1/webhooks/{id}");
        let call_and_print =
            async |method: Method, path: &str, body: Value| api.output.record(&api.call(method, path, body).await?);
        match self {
            Self::List => {
                let columns = ["id", "url", "events", "active", "disabledBy", "failingSince"];
                api.output.table(&api.list("/v1/webhooks").await?, &columns)
            }
            Self::Get { id } => api.output.record(&api.get(&path(&id), &()).await?),
            Self::Create { url, id, secret, fields } => {
                let body = fields.add_to(secret.add_to(json!({"url": url, "id": id})))?;
                call_and_print(Method::POST, "/v1/webhooks", body).await
            }
            Self::Update { id, url, fields, clear } => {
                let mut change = fields.add_to(json!({"url": url}))?;
                for name in &clear {
                    change[name] = Value::Null;
                }
                call_and_print(Method::PATCH, &path(&id), change).await
            }
            Self::Pause { id } => call_and_print(Method::PATCH, &path(&id), json!({"active": false})).await,
            Self::Resume { id } => call_and_print(Method::PATCH, &path(&id), json!({"active": true})).await,
            Self::Missing { id, dismiss } => missing(api, &(path(&id) + "/missing"), dismiss).await,
            Self::Recover { id, no_wait } => {
                let job = api.post_idempotent(&(path(&id) + "/recover"), &json!({})).await?;
                let job = if no_wait { job } else { watch(api, job, None).await? };
                report(api, &job)
            }
            Self::Ping { id, kind } => {
                call_and_print(Method::POST, &(path(&id) + "/ping"), json!({"type": kind})).await
            }
            Self::Secret { id } => api.output.record(&api.get(&(path(&id) + "/secret"), &()).await?),
            Self::Rotate { id, grace, secret } => {
                rotate(api, &path(&id), secret.add_to(json!({"graceSeconds": grace.as_secs()}))).await
            }
            Self::DropOldSecret { id } => {
                api.call(Method::POST, &(path(&id) + "/drop-old-secret"), json!({})).await?;
                api.output.line(&format!("only the newest secret of {id} signs"), &json!({"droppedOldSecret": id}))
            }
            Self::Stats { id, since, until } => {
                let since = api.time_of(since).await?;
                let until = api.time_of(until).await?;
                let stats = api.get(&(path(&id) + "/stats"), &[("since", since), ("until", until)]).await?;
                api.output.record(&stats)
            }
            Self::Delete { id } => delete(api, &path(&id), id.as_str()).await,
        }
    }
}

/// Prints the counts of what a subscription is missing. With `dismiss`, first dismisses what is missing now.
async fn missing(api: &ApiClient, path: &str, dismiss: bool) -> Result<()> {
    if dismiss {
        api.call(Method::DELETE, path, json!({})).await?;
    }
    let counts = api.get(path, &()).await?;
    if counts["complete"] == false {
        eprintln!("there are too many events to count at once, so these are lower bounds; recover takes them all");
    }
    api.output.record(&counts)
}

/// Rotates a subscription's secret, and warns if a header will go on being signed with the old secret alone.
async fn rotate(api: &ApiClient, path: &str, rotation: Value) -> Result<()> {
    api.output.record(&api.call(Method::POST, &format!("{path}/rotate-secret"), rotation).await?)?;

    // The rotation has succeeded, so a failure of this read is ignored: it would look like a failed rotation.
    let mut subscription = api.get(path, &()).await.unwrap_or_default();
    let format: Format = serde_json::from_value(subscription["effectiveFormat"].take()).unwrap_or_default();
    if let Some((header, until)) = format.single_signature_header().zip(subscription["oldSecretUntil"].as_str()) {
        eprintln!(
            "the old secret alone signs {header} until {until}; `surehook webhooks drop-old-secret` switches now"
        );
    }
    Ok(())
}

/// Lists the subscriptions of all accounts that are failing, or else those that were turned `off` or are `behind`.
pub(crate) async fn failing(api: &ApiClient, off: bool, behind: bool) -> Result<()> {
    let path = "/v1/admin/webhooks";
    let (health, detail_column) = match (off, behind) {
        (true, _) => ("off", "disabledAt"),
        (_, true) => ("behind", "behindSeconds"),
        _ => ("failing", "failingSince"),
    };
    let health = ("health", health);
    if api.get(path, &[health, ("limit", "1")]).await?["complete"] == false {
        eprintln!("some may be missing, since the upgrade is still adding those that an earlier version stored");
    }

    let mut subscriptions = api.list_while(path, &[health], |_| true).await?;
    subscriptions
        .sort_by_key(|subscription| (text(&subscription["account"]).to_owned(), text(&subscription["id"]).to_owned()));
    api.output.table(&subscriptions, &["account", "id", "url", detail_column, "lastError"])
}

/// Encrypts every subscription's secrets with the newest key. It sends each an empty change, since any change encrypts
/// them anew.
pub(crate) async fn reseal(api: &ApiClient) -> Result<()> {
    let mut resealed = 0;
    for account in api.list("/v1/accounts").await? {
        let api = api.for_account(text(&account["id"]).parse()?);
        for subscription in api.list("/v1/webhooks").await? {
            match api.call(Method::PATCH, &format!("/v1/webhooks/{}", text(&subscription["id"])), json!({})).await {
                Ok(_) => resealed += 1,
                Err(CommandError::Refused { status: 404, .. }) => {}
                Err(failure) => return Err(failure.into()),
            }
        }
    }
    api.output.line(&format!("resealed {resealed} subscriptions"), &json!({"resealed": resealed}))
}
