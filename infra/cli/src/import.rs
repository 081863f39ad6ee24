//! `surehook import`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use indicatif::ProgressBar;
use reqwest::{Method, Url};
use serde::Serialize;
use serde_json::{Value, json};
use surehook_core::import_row::MAX_ROWS;
use surehook_core::secret::Secret;

use crate::client::{Client, Failure, patiently, text};
use crate::files::rows::{self, RowFile};
use crate::files::{Place, open};
use crate::from_svix;
use crate::output::{cell, counting_bar, plain};
use crate::publish::FULL_BATCH_BYTES;

#[derive(clap::Args)]
pub struct Args {
    /// CSV, JSON Lines or a JSON array, or - for standard input. A row has `account`, and a subscription's fields
    #[arg(required_unless_present = "from_svix")]
    file: Option<PathBuf>,
    /// Copy the event types, applications and endpoints of the Svix server at this address instead
    #[arg(long, value_name = "URL", conflicts_with_all = ["file", "encoding"])]
    from_svix: Option<String>,
    /// The organization's token for that server
    #[arg(long, value_name = "TOKEN", env = "SVIX_AUTH_TOKEN", hide_env_values = true)]
    svix_token: Option<String>,
    /// Check every row, and make nothing
    #[arg(long)]
    dry_run: bool,
    /// The file's encoding, such as windows-1252 [default: UTF-8, or what its byte-order mark says]
    #[arg(long, value_name = "NAME", value_parser = |name: &str| Encoding::for_label(name.as_bytes()).ok_or("is no known encoding"))]
    encoding: Option<&'static Encoding>,
}

struct Readable {
    place: Place,
    fields: Value,
    /// Its size in a call.
    bytes: usize,
}

impl Readable {
    fn new(place: Place, fields: Value) -> Self {
        Self { place, bytes: fields.to_string().len(), fields }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    created: u64,
    accounts_created: usize,
    existing: u64,
    refused: u64,
    /// Rows that are not like what is stored.
    differing: u64,
    /// Of those created.
    without_secret: u64,
    dry_run: bool,
}

struct Import {
    api: Client,
    bar: ProgressBar,
    counts: Counts,
    /// Whether any row has one, so that a row without one stands out.
    has_secrets: bool,
    new_accounts: BTreeSet<String>,
    /// What there is to say about single rows.
    notes: BTreeMap<Place, String>,
}

pub async fn run(Args { file, from_svix, svix_token, dry_run, encoding }: Args, api: &Client) -> Result<()> {
    if api.typed_account().is_some() {
        return Err(Failure::Usage("each row names its own account; leave out --account").into());
    }
    if let Some(url) = from_svix {
        return from_svix::run(&url, svix_token.as_deref(), dry_run, api).await;
    }
    let file = file.expect("is required without --from-svix");
    let RowFile { rows, ignored_columns } =
        read(&file, encoding).with_context(|| format!("cannot use {}", file.display()))?;
    if !ignored_columns.is_empty() {
        eprintln!("these columns are ignored: {}", plain(&ignored_columns.join(", ")));
    }
    let (bar, counts) = (counting_bar(rows.len(), "rows")?, Counts { dry_run, ..Counts::default() });
    let has_secrets =
        rows.iter().flat_map(|row| &row.fields).any(|fields| fields.get("secret").is_some_and(Value::is_string));
    let mut import = Import {
        api: api.for_operator(),
        bar,
        counts,
        has_secrets,
        new_accounts: BTreeSet::new(),
        notes: BTreeMap::new(),
    };
    let mut readable = Vec::new();
    for rows::Row { place, fields } in rows {
        match fields {
            Ok(fields) => readable.push(Readable::new(place, fields.into())),
            Err(why) => import.refuse(place, why),
        }
    }
    let sent = import.send_all(readable).await;
    import.bar.finish_and_clear();
    import.notes.iter().for_each(|(place, note)| eprintln!("{place}: {}", plain(note)));
    sent?;
    import.report()
}

fn read(path: &Path, encoding: Option<&'static Encoding>) -> Result<RowFile> {
    rows::read(open(path)?, encoding)
}

/// An account's rows stay in one call if they fit. Those that share a URL must, to be told apart.
fn calls_for(rows: Vec<Readable>) -> Vec<Vec<Readable>> {
    let is_too_much = |rows: &[&Readable]| {
        rows.len() > MAX_ROWS || rows.iter().map(|row| row.bytes).sum::<usize>() > FULL_BATCH_BYTES
    };
    let place_of = |row: &Readable| {
        Url::parse(text(&row.fields["url"])).map(|url| url.path().to_owned() + url.host_str().unwrap_or_default())
    };
    let mut calls: Vec<Vec<Readable>> = Vec::new();
    for of_account in grouped(rows, |row| cell(&row.fields["account"])) {
        let is_split = is_too_much(&Vec::from_iter(&of_account));
        for group in grouped(of_account, |row| place_of(row).ok().filter(|_| is_split)) {
            match calls.last_mut().filter(|call| !is_too_much(&Vec::from_iter(call.iter().chain(&group)))) {
                Some(call) => call.extend(group),
                None => {
                    let mut rows = group.into_iter().peekable();
                    calls.extend(std::iter::from_fn(|| {
                        rows.peek().is_some().then(|| rows.by_ref().take(MAX_ROWS).collect())
                    }));
                }
            }
        }
    }
    calls
}

/// In the order of each group's first row.
fn grouped<K: Ord>(rows: Vec<Readable>, key: impl Fn(&Readable) -> K) -> Vec<Vec<Readable>> {
    let mut groups: BTreeMap<K, Vec<Readable>> = BTreeMap::new();
    rows.into_iter().for_each(|row| groups.entry(key(&row)).or_default().push(row));
    let mut groups: Vec<Vec<Readable>> = groups.into_values().collect();
    groups.sort_by_key(|group| group[0].place);
    groups
}

impl Import {
    async fn send_all(&mut self, rows: Vec<Readable>) -> Result<()> {
        for call in calls_for(rows) {
            let mut settled = BTreeSet::new();
            let sent = patiently(async || self.try_once(&call, &mut settled).await).await;
            let done = format!(
                "stopped after {} of {} rows, and it is safe to run again",
                self.bar.position(),
                self.bar.length().unwrap_or(0)
            );
            sent.context(done)?;
        }
        Ok(())
    }

    /// Fails unless every row is `settled`. Each try sends them all, since rows that share a URL are judged together.
    async fn try_once(&mut self, rows: &[Readable], settled: &mut BTreeSet<Place>) -> Result<(), Failure> {
        let body = json!({"rows": Vec::from_iter(rows.iter().map(|row| &row.fields)), "dryRun": self.counts.dry_run});
        let answer = self.api.call(Method::POST, "/v1/admin/imports", body).await?;
        for (row, result) in rows.iter().zip(answer["data"].as_array().into_iter().flatten()) {
            if result["error"]["status"] != 503 && settled.insert(row.place) {
                self.count(row, result);
            }
        }
        let unavailable = || Failure::Refused { status: 503, detail: "Surehook could not store some rows".into() };
        (settled.len() == rows.len()).then_some(()).ok_or_else(unavailable)
    }

    fn count(&mut self, Readable { place, fields, .. }: &Readable, result: &Value) {
        let Some(created) = result["created"].as_bool() else {
            return self.refuse(*place, text(&result["error"]["detail"]).to_owned());
        };
        self.bar.inc(1);
        self.new_accounts.extend((result["accountCreated"] == true).then(|| cell(&fields["account"])));
        *(if created { &mut self.counts.created } else { &mut self.counts.existing }) += 1;
        self.counts.without_secret += u64::from(created && fields["secret"].is_null());

        let (id, secret) = (text(&result["id"]), text(&fields["secret"]));
        let mut notes = Vec::new();
        if result["differs"][0].is_string() {
            self.counts.differing += 1;
            let what = if created { "its account".into() } else { format!("it is there already as {id}, and") };
            notes.push(format!("{what} is left as it is; what is stored differs in {}", cell(&result["differs"])));
        }
        if created && fields["secret"].is_null() && self.has_secrets {
            notes.push("it has no secret, and gets a new one that its customer does not know".into());
        } else if created && secret != secret.trim() && secret.parse::<Secret>().is_err() {
            notes.push("its secret begins or ends with white space, which is kept as a part of it".into());
        }
        self.notes.extend((!notes.is_empty()).then(|| (*place, notes.join("; "))));
    }

    fn refuse(&mut self, place: Place, why: String) {
        self.bar.inc(1);
        self.counts.refused += 1;
        self.notes.insert(place, why);
    }

    fn report(mut self) -> Result<()> {
        self.counts.accounts_created = self.new_accounts.len();
        let Counts { created, accounts_created, existing, refused, differing, without_secret, dry_run } = self.counts;
        if without_secret > 0 {
            eprintln!(
                "{without_secret} of the rows have no secret, and each gets a new one; `surehook export` shows them"
            );
        }
        if differing > 0 {
            eprintln!(
                "{differing} of the rows differ from what is stored. To apply them, use `surehook webhooks update`, \
                `webhooks rotate --secret … --grace 0s` or `accounts put`"
            );
        }
        let made = if dry_run { "would be made" } else { "made" };
        let words = format!(
            "{created} subscriptions and {accounts_created} accounts {made}, {existing} there already, {refused} refused"
        );
        self.api.output.line(&words, &json!(self.counts))?;
        ensure!(refused == 0, "some rows were refused; mend them, and run it again with the whole file");
        Ok(())
    }
}
