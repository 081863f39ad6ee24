//! `surehook import`: creates accounts and subscriptions from the rows of a file.
//!
//! [`files`] reads the rows, [`calls`] groups them into calls of the API, and this module sends the calls and reports
//! what became of each row. A subscription is *unlisted* if an earlier import created it, and it still sends to a URL
//! that the file no longer has for it.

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

use crate::client::{ApiClient, CommandError, text, with_retries, without_nulls};
use crate::files::row_file::RowFile;
use crate::files::{Place, open};
use crate::from_svix::report::STAYS_DELETED;
use crate::import::calls::RowKey;
use crate::output::{cell, counting_bar, printable};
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
    file_flags: FileFlags,
}

#[derive(clap::Args)]
struct FileFlags {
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

impl FileFlags {
    fn read(&self, path: &Path) -> Result<RowFile> {
        files::open::read(open(path)?, self.encoding, self.sheet.as_deref(), &self.ignored_columns)
    }
}

struct ImportRow {
    place: Place,
    fields: Value,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ImportCounts {
    created: u64,
    accounts_created: u64,
    existing: u64,
    /// Rows whose subscriptions stay deleted.
    deleted: u64,
    refused: u64,
    /// Rows that differ from what is stored.
    differing: u64,
    /// Subscriptions from an earlier import that are still active, at a URL that the file no longer has for them.
    unlisted: u64,
    /// How many of the created subscriptions had no secret in their row.
    without_secret: u64,
    dry_run: bool,
}

/// The URLs of subscriptions, by their account and id.
type UnlistedUrls = BTreeMap<(String, String), String>;

/// What the API has answered to one call, gathered over all its tries.
#[derive(Default)]
struct Answers {
    results: BTreeMap<Place, Value>,
    unlisted: UnlistedUrls,
}

/// The state of importing one file.
struct FileImport {
    api: ApiClient,
    bar: ProgressBar,
    counts: ImportCounts,
    restore_deleted: bool,
    /// Whether any row has a secret. If so, a row without one gets a warning.
    has_secrets: bool,
    /// The account of the last row that was sent. An account's rows follow one another, so only this account can come
    /// up again in the next call.
    last_account: Option<String>,
    /// The last account that was counted as created, so that its further rows do not count it again.
    last_new_account: Option<String>,
    unlisted: UnlistedUrls,
}

pub(crate) async fn run(args: Args, api: &ApiClient) -> Result<()> {
    let Args { file, from_svix, svix_token, dry_run, restore_deleted, partial, file_flags } = args;
    if api.account_from_flag().is_some() {
        return Err(CommandError::Usage("each row names its own account; leave out --account").into());
    }
    if let Some(url) = from_svix {
        return from_svix::run(&url, svix_token.as_deref(), dry_run, restore_deleted, api).await;
    }

    let path = file.expect("is required without --from-svix");
    let file = file_flags.read(&path).with_context(|| format!("cannot use {}", path.display()))?;
    if !file.ignored_columns().is_empty() {
        eprintln!("these columns are ignored: {}", printable(&file.ignored_columns().join(", ")));
    }

    let mut import = FileImport {
        api: api.for_operator(),
        bar: counting_bar(file.row_count() as usize, "rows")?,
        counts: ImportCounts { dry_run, ..ImportCounts::default() },
        restore_deleted,
        has_secrets: false,
        last_account: None,
        last_new_account: None,
        unlisted: UnlistedUrls::new(),
    };
    let sent = import.send_all(&file).await;
    import.bar.finish_and_clear();
    sent?;
    if !partial {
        import.report_unlisted();
    }
    import.report()
}

impl FileImport {
    /// Sends all rows of the file. Each row is parsed twice: to plan the calls, and again for its call. Keeping them
    /// all parsed would take many times the file's size in memory.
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
            let row = |key: &RowKey| ImportRow {
                place: file.place(key.index),
                fields: file.fields(key.index).expect("was read before"),
            };
            let rows: Vec<ImportRow> = call.iter().map(row).collect();
            let mut answers = Answers::default();
            let sent = with_retries(async || self.try_once(&rows, &mut answers).await).await;
            self.record_answers(&rows, answers);
            let done = self.bar.position();
            sent.context(format!("stopped after {done} of {} rows, and it is safe to run again", file.row_count()))?;
        }
        Ok(())
    }

    /// Sends `rows` in one call, and adds the results to `answers`. Fails with a transient error unless every row has a
    /// result by then. Each try sends all rows, since rows that share a URL are judged together.
    async fn try_once(&self, rows: &[ImportRow], answers: &mut Answers) -> Result<(), CommandError> {
        let body = without_nulls(json!({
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
        for subscription in answer["unlisted"].as_array().into_iter().flatten() {
            answers
                .unlisted
                .insert((cell(&subscription["account"]), cell(&subscription["id"])), cell(&subscription["url"]));
        }

        if answers.results.len() != rows.len() {
            return Err(CommandError::Refused { status: 503, detail: "Surehook could not store some rows".into() });
        }
        Ok(())
    }

    /// Counts the results of one call, and updates the unlisted subscriptions.
    fn record_answers(&mut self, rows: &[ImportRow], Answers { results, mut unlisted }: Answers) {
        for row in rows {
            let Some(result) = results.get(&row.place) else { continue };
            // A subscription that has a row, and is unlisted all the same, is at a URL that the row no longer has.
            let has_old_url = unlisted.remove(&(cell(&row.fields["account"]), cell(&result["id"]))).is_some();
            self.record_result(row, result, has_old_url);
        }

        // If an account's rows take several calls, a subscription is unlisted only if each of those calls says so.
        let first_account = rows.first().map(|row| cell(&row.fields["account"]));
        if let Some(continued) = first_account
            && self.last_account.as_ref() == Some(&continued)
        {
            self.unlisted.retain(|key @ (account, _), _| *account != continued || unlisted.contains_key(key));
            unlisted.retain(|(account, _), _| *account != continued);
        }
        self.unlisted.extend(unlisted);
        self.last_account = rows.last().map(|row| cell(&row.fields["account"]));
    }

    /// Counts one row's result, and prints whatever the user should know about it.
    fn record_result(&mut self, ImportRow { place, fields }: &ImportRow, result: &Value, has_old_url: bool) {
        let Some(created) = result["created"].as_bool() else {
            return self.refuse(*place, text(&result["error"]["detail"]));
        };
        self.bar.inc(1);
        if result["deleted"] == true {
            self.counts.deleted += 1;
            return self.warn(*place, STAYS_DELETED);
        }

        let account = Some(cell(&fields["account"]));
        if result["accountCreated"] == true && self.last_new_account != account {
            self.counts.accounts_created += 1;
            self.last_new_account = account;
        }
        if created {
            self.counts.created += 1;
        } else {
            self.counts.existing += 1;
        }
        self.counts.without_secret += u64::from(created && fields["secret"].is_null());

        let id = text(&result["id"]);
        let secret = text(&fields["secret"]);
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
            self.warn(*place, &notes.join("; "));
        }
    }

    fn refuse(&mut self, place: Place, why: &str) {
        self.bar.inc(1);
        self.counts.refused += 1;
        self.warn(place, why);
    }

    fn warn(&self, place: Place, note: &str) {
        self.bar.suspend(|| eprintln!("{place}: {}", printable(note)));
    }

    /// Prints and counts the unlisted subscriptions that have no row.
    fn report_unlisted(&mut self) {
        for ((account, id), url) in &self.unlisted {
            // Only the origin is shown, since the rest of a URL can hold a secret.
            let origin = Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
            eprintln!(
                "{account}/{id} is from an earlier import and still sends to {origin}, but no accepted row has it"
            );
        }
        self.counts.unlisted += self.unlisted.len() as u64;
    }

    /// Prints the totals. Fails if a row was refused, or a subscription is unlisted.
    fn report(self) -> Result<()> {
        let ImportCounts {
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
