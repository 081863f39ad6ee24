//! `surehook webhooks`, `surehook failing` and `surehook reseal`.

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};
use surehook_core::render::format::Format;
use surehook_core::value::ids::{EventType, SubscriptionId};

use crate::accounts::delete;
use crate::client::{Client, Failure, text};
use crate::jobs::{report, watch};
use crate::moment::{Moment, duration};
use crate::subscription_flags::{CLEARABLE, Fields, SecretFlags};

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
        fields: Fields,
    },
    /// Change the given fields
    Update {
        id: SubscriptionId,
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        fields: Fields,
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
    pub(crate) async fn run(self, api: &Client) -> Result<()> {
        let path = |id: &SubscriptionId| format!("/v1/webhooks/{id}");
        let (method, path, body) = match self {
            Self::List => {
                let columns = ["id", "url", "events", "active", "disabledBy", "failingSince"];
                return api.output.table(&api.list("/v1/webhooks").await?, &columns);
            }
            Self::Get { id } => return api.output.record(&api.get(&path(&id), &()).await?),
            Self::Secret { id } => return api.output.record(&api.get(&(path(&id) + "/secret"), &()).await?),
            Self::Stats { id, since, until } => {
                let since = api.time_of(since).await?;
                let until = api.time_of(until).await?;
                return api
                    .output
                    .record(&api.get(&(path(&id) + "/stats"), &[("since", since), ("until", until)]).await?);
            }
            Self::Missing { id, dismiss } => return missing(api, &(path(&id) + "/missing"), dismiss).await,
            Self::Recover { id, no_wait } => {
                let job = api.post_once(&(path(&id) + "/recover"), &json!({})).await?;
                return report(api, &if no_wait { job } else { watch(api, job, None).await? });
            }
            Self::DropOldSecret { id } => {
                api.call(Method::POST, &(path(&id) + "/drop-old-secret"), json!({})).await?;
                return api
                    .output
                    .line(&format!("only the newest secret of {id} signs"), &json!({"droppedOldSecret": id}));
            }
            Self::Delete { id } => return delete(api, &path(&id), id.as_str()).await,
            Self::Create { url, id, secret, fields } => {
                (Method::POST, "/v1/webhooks".into(), fields.beside(secret.beside(json!({"url": url, "id": id})))?)
            }
            Self::Update { id, url, fields, clear } => {
                let mut change = fields.beside(json!({"url": url}))?;
                clear.iter().for_each(|name| change[name] = Value::Null);
                (Method::PATCH, path(&id), change)
            }
            Self::Pause { id } => (Method::PATCH, path(&id), json!({"active": false})),
            Self::Resume { id } => (Method::PATCH, path(&id), json!({"active": true})),
            Self::Ping { id, kind } => (Method::POST, path(&id) + "/ping", json!({"type": kind})),
            Self::Rotate { id, grace, secret } => {
                return rotate(api, &path(&id), secret.beside(json!({"graceSeconds": grace.as_secs()}))).await;
            }
        };
        api.output.record(&api.call(method, &path, body).await?)
    }
}

async fn missing(api: &Client, path: &str, dismiss: bool) -> Result<()> {
    if dismiss {
        api.call(Method::DELETE, path, json!({})).await?;
    }
    let counts = api.get(path, &()).await?;
    if counts["complete"] == false {
        eprintln!("there are too many events to count at once, so these are lower bounds; recover takes them all");
    }
    api.output.record(&counts)
}

async fn rotate(api: &Client, path: &str, rotation: Value) -> Result<()> {
    api.output.record(&api.call(Method::POST, &format!("{path}/rotate-secret"), rotation).await?)?;
    // The rotation is done, so a failure here must not look like its own.
    let mut shown = api.get(path, &()).await.unwrap_or_default();
    let format: Format = serde_json::from_value(shown["effectiveFormat"].take()).unwrap_or_default();
    if let Some((header, until)) = format.header_for_one_secret().zip(shown["oldSecretUntil"].as_str()) {
        eprintln!(
            "the old secret alone signs {header} until {until}; `surehook webhooks drop-old-secret` switches now"
        );
    }
    Ok(())
}

pub(crate) async fn failing(api: &Client, off: bool) -> Result<()> {
    let (path, health) = ("/v1/admin/webhooks", ("health", if off { "off" } else { "failing" }));
    if api.get(path, &[health, ("limit", "1")]).await?["complete"] == false {
        eprintln!("some may be missing, since the upgrade is still adding those that an earlier version stored");
    }
    let mut all = api.list_while(path, &[health], |_| true).await?;
    all.sort_by_key(|one| (text(&one["account"]).to_owned(), text(&one["id"]).to_owned()));
    api.output.table(&all, &["account", "id", "url", if off { "disabledAt" } else { "failingSince" }, "lastError"])
}

/// Any change to a subscription seals it anew, an empty one too.
pub(crate) async fn reseal(api: &Client) -> Result<()> {
    let mut resealed = 0;
    for account in api.list("/v1/accounts").await? {
        let api = api.for_account(text(&account["id"]).parse()?);
        for subscription in api.list("/v1/webhooks").await? {
            match api.call(Method::PATCH, &format!("/v1/webhooks/{}", text(&subscription["id"])), json!({})).await {
                Ok(_) => resealed += 1,
                Err(Failure::Refused { status: 404, .. }) => {}
                Err(failure) => return Err(failure.into()),
            }
        }
    }
    api.output.line(&format!("resealed {resealed} subscriptions"), &json!({"resealed": resealed}))
}
