//! `surehook export`: writes subscriptions with their secrets, as the JSON Lines that `surehook import` reads.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use surehook_core::render::secret::{KeyType, Secret};
use surehook_core::subscription::pacing::RateLimit;

use crate::client::{ApiClient, CommandError, text, with_retries, without_nulls};
use crate::output::counting_bar;

const ACCOUNTS_AT_ONCE: usize = 8;
/// The fields that the API never shows, each with a JSON pointer to the field that reveals whether it is set.
const WRITE_ONLY_FIELDS: [(&str, &str); 3] =
    [("headers", "/headerNames/0"), ("auth", "/authType"), ("tls", "/tlsFields/0")];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write the JSON Lines, or - for standard output. They hold every secret
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

struct ExportedRow {
    row: Value,
    /// The fields that the subscription has, but that could not be read.
    hidden: Vec<&'static str>,
}

/// Reads everything first and only then writes, so that a failure leaves no file that looks complete but is not.
pub(crate) async fn run(Args { file, force }: Args, api: &ApiClient) -> Result<()> {
    let has_content = file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    ensure!(force || !has_content, "{} exists; name another file, or pass --force", file.display());

    let accounts = match api.account_from_flag() {
        Some(id) => vec![api.get(&format!("/v1/accounts/{id}"), &()).await?],
        None => api.list("/v1/accounts").await?,
    };
    let bar = counting_bar(accounts.len(), "accounts")?;
    let reads = stream::iter(&accounts).map(|account| read_rows(api, account)).buffered(ACCOUNTS_AT_ONCE);
    let read = reads.inspect(|_| bar.inc(1)).try_concat().await;
    bar.finish_and_clear();
    let rows: Vec<ExportedRow> = read.context("nothing was written")?;

    let lines: String = rows.iter().map(|exported| format!("{}\n", exported.row)).collect();
    write(&file, &lines).with_context(|| format!("cannot write {}", file.display()))?;

    for (ExportedRow { row, hidden }, line) in rows.iter().zip(1..) {
        if hidden.is_empty() {
            continue;
        }
        let account = text(&row["account"]);
        let id = text(&row["id"]);
        let hidden = hidden.join(" and ");
        eprintln!(
            "line {line}: {account}/{id} has {hidden}, which cannot be read back; it is written with active: false"
        );
    }
    let written: BTreeSet<&str> = rows.iter().map(|exported| text(&exported.row["account"])).collect();
    for id in accounts.iter().map(|account| text(&account["id"])).filter(|id| !written.contains(id)) {
        eprintln!("the account {id} has no subscription, so it has no row");
    }
    eprintln!("exported {} subscriptions as JSON Lines, with their secrets", rows.len());
    Ok(())
}

/// Reads an account's subscriptions with their secrets. An account or a subscription that is deleted meanwhile is left
/// out.
async fn read_rows(api: &ApiClient, account: &Value) -> Result<Vec<ExportedRow>> {
    let api = api.for_account(text(&account["id"]).parse()?).with_list_retries();
    let is_gone =
        |error: &anyhow::Error| matches!(error.downcast_ref(), Some(CommandError::Refused { status: 404, .. }));
    let subscriptions = match api.list("/v1/webhooks").await {
        Err(error) if is_gone(&error) => Vec::new(),
        result => result?,
    };

    let mut rows = Vec::new();
    for subscription in subscriptions {
        let path = format!("/v1/webhooks/{}/secret", text(&subscription["id"]));
        match with_retries(async || api.get(&path, &[("old", true)]).await).await {
            Ok(answer) => rows.push(to_row(account, &subscription, &answer)),
            Err(CommandError::Refused { status: 404, .. }) => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(rows)
}

/// Builds a subscription's row. A subscription with hidden fields is written as inactive, since it would be sent to
/// without them.
fn to_row(account: &Value, subscription: &Value, secrets: &Value) -> ExportedRow {
    let secret = text(&secrets["secret"]);
    let has = |pointer: &str| subscription.pointer(pointer).is_some_and(Value::is_string);
    let hidden: Vec<&str> =
        WRITE_ONLY_FIELDS.into_iter().filter(|(_, pointer)| has(pointer)).map(|(name, _)| name).collect();
    let format = &subscription["effectiveFormat"];
    let is_plain_text = format["signature"].is_null() && secret.parse::<Secret>().is_err();
    let key_type = if is_plain_text { Some(KeyType::Text) } else { KeyType::needed_for(secret) };

    let mut row = json!({
        "account": account["id"],
        "accountName": account["name"],
        "policy": account["policy"],
        "accountAlias": account["alias"],
        "accountFormat": account["format"],
        "accountMetadata": account["metadata"],
        "accountRateLimit": importable_rate(&account["rateLimit"]),
        "rateLimit": importable_rate(&subscription["rateLimit"]),
        "adminEmails": account["adminEmails"].as_array().filter(|emails| !emails.is_empty()),
        "format": format,
        "secret": secret,
        "oldSecrets": secrets["oldSecrets"].as_array().filter(|old| !old.is_empty()),
        "keyType": key_type,
        "active": subscription["active"] == true && hidden.is_empty(),
    });
    for name in ["id", "url", "events", "description", "filter", "alias", "metadata", "channels"] {
        row[name] = subscription[name].clone();
    }
    ExportedRow { row: without_nulls(row), hidden }
}

/// Caps a rate limit at the highest that an import takes. Svix's API takes higher limits, but no subscription is sent
/// to that fast.
pub(crate) fn importable_rate(rate: &Value) -> Option<u64> {
    rate.as_u64().map(|rate| rate.min(RateLimit::MAX.into()))
}

/// Writes `lines` to standard output for `-`, or else to a file that only its owner may read.
fn write(path: &Path, lines: &str) -> std::io::Result<()> {
    if path == Path::new("-") {
        return stdout().write_all(lines.as_bytes());
    }
    let mut file = File::create(path)?;
    #[cfg(unix)]
    if file.metadata()?.is_file() {
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    }
    file.write_all(lines.as_bytes())
}
