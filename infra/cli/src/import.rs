//! `surehook import`.

mod calls;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use indicatif::ProgressBar;
use reqwest::{Method, Url};
use serde::Serialize;
use serde_json::{Value, json};
use surehook_core::render::secret::Secret;

use crate::client::{Client, Failure, given, patiently, text};
use crate::files::row_file::RowFile;
use crate::files::{Place, open};
use crate::from_svix::report::STAYS_DELETED;
use crate::import::calls::RowKey;
use crate::output::{cell, counting_bar, plain};
use crate::{files, from_svix};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// CSV, .xlsx, JSON Lines or a JSON array, or - for standard input. A row has `account`, and a subscription's fields
    #[arg(required_unless_present = "from_svix")]
    file: Option<PathBuf>,
    /// Copy the event types, applications and endpoints of the Svix server at this address instead
    #[arg(long, value_name = "URL", conflicts_with_all = ["file", "encoding", "sheet", "ignored_columns"])]
    from_svix: Option<String>,
    /// The organization's token for that server
    #[arg(long, value_name = "TOKEN", env = "SVIX_AUTH_TOKEN", hide_env_values = true)]
    svix_token: Option<String>,
    /// Check every row, and make nothing
    #[arg(long)]
    dry_run: bool,
    /// Also make the rows whose subscriptions have been deleted since an earlier import
    #[arg(long)]
    restore_deleted: bool,
    /// The file has only some of each account's rows, so do not name the subscriptions that it lacks
    #[arg(long, conflicts_with = "from_svix")]
    partial: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
struct Reading {
    /// A column that does not matter. May be repeated
    #[arg(long = "ignore-column", value_name = "NAME")]
    ignored_columns: Vec<String>,
    /// The workbook's sheet [default: the one that has the columns account and url]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The file's encoding, such as windows-1252 [default: UTF-8, or what its byte-order mark says]
    #[arg(long, value_name = "NAME", value_parser = |name: &str| Encoding::for_label(name.as_bytes()).ok_or("is no known encoding"))]
    encoding: Option<&'static Encoding>,
}

impl Reading {
    fn read(&self, path: &Path) -> Result<RowFile> {
        files::open::read(open(path)?, self.encoding, self.sheet.as_deref(), &self.ignored_columns)
    }
}

struct Row {
    place: Place,
    fields: Value,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    created: u64,
    accounts_created: u64,
    existing: u64,
    /// Rows whose subscriptions stay deleted.
    deleted: u64,
    refused: u64,
    /// Rows that are not like what is stored.
    differing: u64,
    /// Subscriptions from an earlier import that are still active, at a URL that the file no longer has for them.
    unlisted: u64,
    /// Of those created.
    without_secret: u64,
    dry_run: bool,
}

/// The URLs of subscriptions, by their account and id.
type Unlisted = BTreeMap<(String, String), String>;

/// What the tries at one call have brought.
#[derive(Default)]
struct Answers {
    results: BTreeMap<Place, Value>,
    unlisted: Unlisted,
}

struct Import {
    api: Client,
    bar: ProgressBar,
    counts: Counts,
    restore_deleted: bool,
    /// Whether any row has one, so that a row without one stands out.
    has_secrets: bool,
    /// The account of the last row that was sent, and the last that was made. Only these can come up again.
    last_account: Option<String>,
    last_new_account: Option<String>,
    unlisted: Unlisted,
}

pub(crate) async fn run(args: Args, api: &Client) -> Result<()> {
    let Args { file, from_svix, svix_token, dry_run, restore_deleted, partial, reading } = args;
    if api.typed_account().is_some() {
        return Err(Failure::Usage("each row names its own account; leave out --account").into());
    }
    if let Some(url) = from_svix {
        return from_svix::run(&url, svix_token.as_deref(), dry_run, restore_deleted, api).await;
    }
    let path = file.expect("is required without --from-svix");
    let file = reading.read(&path).with_context(|| format!("cannot use {}", path.display()))?;
    if !file.ignored_columns().is_empty() {
        eprintln!("these columns are ignored: {}", plain(&file.ignored_columns().join(", ")));
    }
    let mut import = Import {
        api: api.for_operator(),
        bar: counting_bar(file.row_count() as usize, "rows")?,
        counts: Counts { dry_run, ..Counts::default() },
        restore_deleted,
        has_secrets: false,
        last_account: None,
        last_new_account: None,
        unlisted: Unlisted::new(),
    };
    let sent = import.send_all(&file).await;
    import.bar.finish_and_clear();
    sent?;
    if !partial {
        import.name_unlisted();
    }
    import.report()
}

impl Import {
    /// Each row is read twice: to plan the calls, and for its call. Keeping them all would take many times the file's size.
    async fn send_all(&mut self, file: &RowFile) -> Result<()> {
        let mut keys = Vec::with_capacity(file.row_count() as usize);
        for index in 0..file.row_count() {
            match file.fields(index) {
                Ok(fields) => {
                    self.has_secrets |= fields["secret"].is_string();
                    keys.push(RowKey::new(index, &fields));
                }
                Err(why) => self.refuse(file.place(index), &why),
            }
        }
        for call in calls::plan(&mut keys) {
            let row = |key: &RowKey| Row {
                place: file.place(key.index),
                fields: file.fields(key.index).expect("was read before"),
            };
            let rows: Vec<Row> = call.iter().map(row).collect();
            let mut answers = Answers::default();
            let sent = patiently(async || self.try_once(&rows, &mut answers).await).await;
            self.take_in(&rows, answers);
            let done = self.bar.position();
            sent.context(format!("stopped after {done} of {} rows, and it is safe to run again", file.row_count()))?;
        }
        Ok(())
    }

    /// Fails unless every row has a result. Each try sends them all, since rows that share a URL are judged together.
    async fn try_once(&self, rows: &[Row], answers: &mut Answers) -> Result<(), Failure> {
        let body = given(json!({
            "rows": Vec::from_iter(rows.iter().map(|row| &row.fields)),
            "dryRun": self.counts.dry_run,
            "restoreDeleted": self.restore_deleted.then_some(true),
        }));
        let answer = self.api.call(Method::POST, "/v1/admin/imports", body).await?;
        for (row, result) in rows.iter().zip(answer["data"].as_array().into_iter().flatten()) {
            if result["error"]["status"] != 503 {
                answers.results.entry(row.place).or_insert_with(|| result.clone());
            }
        }
        for one in answer["unlisted"].as_array().into_iter().flatten() {
            answers.unlisted.insert((cell(&one["account"]), cell(&one["id"])), cell(&one["url"]));
        }
        let unavailable = || Failure::Refused { status: 503, detail: "Surehook could not store some rows".into() };
        (answers.results.len() == rows.len()).then_some(()).ok_or_else(unavailable)
    }

    fn take_in(&mut self, rows: &[Row], Answers { results, mut unlisted }: Answers) {
        for (row, result) in rows.iter().filter_map(|row| Some((row, results.get(&row.place)?))) {
            // A subscription that has a row, and is unlisted all the same, is at a URL that the row no longer has.
            let has_old_url = unlisted.remove(&(cell(&row.fields["account"]), cell(&result["id"]))).is_some();
            self.count(row, result, has_old_url);
        }
        // Where an account's rows take several calls, only what none of them lists is unlisted.
        let first_account = rows.first().map(|row| cell(&row.fields["account"]));
        if let Some(split) = first_account.filter(|first| self.last_account.as_ref() == Some(first)) {
            self.unlisted.retain(|key, _| key.0 != split || unlisted.contains_key(key));
            unlisted.retain(|key, _| key.0 != split);
        }
        self.unlisted.extend(unlisted);
        self.last_account = rows.last().map(|row| cell(&row.fields["account"]));
    }

    fn count(&mut self, Row { place, fields }: &Row, result: &Value, has_old_url: bool) {
        let Some(created) = result["created"].as_bool() else {
            return self.refuse(*place, text(&result["error"]["detail"]));
        };
        self.bar.inc(1);
        if result["deleted"] == true {
            self.counts.deleted += 1;
            return self.say(*place, STAYS_DELETED);
        }
        let account = Some(cell(&fields["account"]));
        if result["accountCreated"] == true && self.last_new_account != account {
            self.counts.accounts_created += 1;
            self.last_new_account = account;
        }
        *(if created { &mut self.counts.created } else { &mut self.counts.existing }) += 1;
        self.counts.without_secret += u64::from(created && fields["secret"].is_null());

        let (id, secret) = (text(&result["id"]), text(&fields["secret"]));
        let mut notes = Vec::new();
        if result["differs"][0].is_string() {
            self.counts.differing += 1;
            let what = if created { "its account".into() } else { format!("it is there already as {id}, and") };
            notes.push(format!("{what} is left as it is; what is stored differs in {}", cell(&result["differs"])));
        }
        if has_old_url {
            self.counts.unlisted += 1;
            notes.push("its events still go to the stored URL".into());
        }
        if created && fields["secret"].is_null() && self.has_secrets {
            notes.push("it has no secret, and gets a new one that its customer does not know".into());
        } else if created && secret != secret.trim() && secret.parse::<Secret>().is_err() {
            notes.push("its secret begins or ends with white space, which is kept as a part of it".into());
        }
        if !notes.is_empty() {
            self.say(*place, &notes.join("; "));
        }
    }

    fn refuse(&mut self, place: Place, why: &str) {
        self.bar.inc(1);
        self.counts.refused += 1;
        self.say(place, why);
    }

    fn say(&self, place: Place, note: &str) {
        self.bar.suspend(|| eprintln!("{place}: {}", plain(note)));
    }

    fn name_unlisted(&mut self) {
        for ((account, id), url) in &self.unlisted {
            // The rest of a URL can hold a secret.
            let origin = Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
            eprintln!(
                "{account}/{id} is from an earlier import and still sends to {origin}, but no accepted row has it"
            );
        }
        self.counts.unlisted += self.unlisted.len() as u64;
    }

    fn report(self) -> Result<()> {
        let Counts {
            created,
            accounts_created,
            existing,
            deleted,
            refused,
            differing,
            unlisted,
            without_secret,
            dry_run,
        } = self.counts;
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
        let mut words = format!(
            "{created} subscriptions and {accounts_created} accounts {made}, {existing} there already, {refused} refused"
        );
        if deleted > 0 {
            words += &format!(", {deleted} deleted earlier");
        }
        self.api.output.line(&words, &json!(self.counts))?;
        ensure!(refused == 0, "some rows were refused; mend them, and run it again with the whole file");
        ensure!(
            unlisted == 0,
            "{unlisted} subscriptions still send to a URL that the file no longer has for them; delete, pause or update \
            them with `surehook webhooks`. If the file has only some of each account's rows, pass --partial"
        );
        Ok(())
    }
}
