//! Calls Surehook's HTTP API.

use std::time::Duration;

use anyhow::Result;
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use surehook_core::value::ids::AccountId;
use surehook_http::explaining::explain;
use surehook_store::fresh;

use crate::output::Output;

/// Long, because moving the clock answers only when all that fell due is done.
const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub(crate) struct Connection {
    /// The API's address
    #[arg(
        long = "api-url",
        value_name = "URL",
        env = "SUREHOOK_URL",
        default_value = "http://127.0.0.1:8080",
        global = true
    )]
    api_url: String,
    /// The admin key, the publish key or an account key
    #[arg(long, env = "SUREHOOK_KEY", hide_env_values = true, global = true)]
    key: Option<String>,
    /// The account to act for, with the admin key or the publish key
    #[arg(long, short, env = "SUREHOOK_ACCOUNT", global = true)]
    account: Option<String>,
    /// Whether that came from the flag, and not from the environment.
    #[arg(skip)]
    pub is_account_typed: bool,
    #[command(flatten)]
    pub output: Output,
}

/// A failure that has an exit code of its own.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Usage(&'static str),
    #[error("{detail}")]
    Refused { status: u16, detail: String },
    #[error("could not reach the API at {url}: {why}. Check SUREHOOK_URL, or start `surehook dev`")]
    Unreachable { url: String, why: String },
}

impl Failure {
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { status: 429 | 500 | 502.., .. })
    }

    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Usage(_) => 2,
            Self::Refused { status: 401 | 403, .. } => 3,
            Self::Refused { status: 404, .. } => 4,
            _ if self.is_passing() => 5,
            _ => 1,
        }
    }
}

impl Connection {
    pub(crate) fn open(&self) -> Result<Client> {
        let key = self.key.as_deref().ok_or(Failure::Usage("no key; set SUREHOOK_KEY, or pass --key"))?;
        let account = self.account.as_deref().filter(|id| !id.is_empty()).map(str::parse).transpose();
        let account =
            account.map_err(|_| Failure::Usage("--account must be 1 to 128 characters of A-Z a-z 0-9 _ - :"))?;
        Ok(Client {
            account,
            is_account_typed: self.is_account_typed,
            output: self.output,
            ..Client::new(&self.api_url, key)?
        })
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    timeout: Duration,
    pub url: String,
    key: String,
    pub account: Option<AccountId>,
    is_account_typed: bool,
    /// Whether it reads a list on through a short outage.
    is_patient: bool,
    pub output: Output,
}

impl Client {
    pub(crate) fn new(url: &str, key: &str) -> Result<Self> {
        let (url, key) = (url.trim().trim_end_matches('/').to_owned(), key.trim().to_owned());
        if !Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(Failure::Usage("SUREHOOK_URL must be an address such as https://hooks.example.com").into());
        }
        if !fits_a_header(&key) {
            return Err(Failure::Usage("the key must be one word of printable ASCII; check SUREHOOK_KEY").into());
        }
        let http = surehook_http::client::build(&[], |client| client.connect_timeout(Duration::from_secs(10)))?;
        Ok(Self {
            http,
            timeout: TIMEOUT,
            url,
            key,
            account: None,
            is_account_typed: false,
            is_patient: false,
            output: Output::default(),
        })
    }

    pub(crate) fn for_account(&self, account: AccountId) -> Self {
        Self { account: Some(account), ..self.clone() }
    }

    /// For a long run, which one failed page would spoil.
    pub(crate) fn patient(&self) -> Self {
        Self { is_patient: true, ..self.clone() }
    }

    pub(crate) fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// For the operator's own routes, whatever account is set.
    pub(crate) fn for_operator(&self) -> Self {
        Self { account: None, ..self.clone() }
    }

    /// The account that a command is for, or `None` for all. Forgetting `--account` must not mean all.
    pub(crate) fn account_unless(&self, all_accounts: bool) -> Result<Option<&AccountId>, Failure> {
        match &self.account {
            Some(_) if all_accounts && self.is_account_typed => {
                Err(Failure::Usage("--account names one account; leave out --all-accounts or --accounts"))
            }
            _ if all_accounts => Ok(None),
            None => Err(Failure::Usage("say whom it is for; pass --account ID, or --all-accounts")),
            Some(account) => Ok(Some(account)),
        }
    }

    /// For a command that is about all accounts as a rule, and which the environment must not narrow.
    pub(crate) fn typed_account(&self) -> Option<&AccountId> {
        self.account.as_ref().filter(|_| self.is_account_typed)
    }

    pub(crate) fn named_account(&self) -> Result<&AccountId, Failure> {
        self.account.as_ref().ok_or(Failure::Usage("no account; pass --account, or set SUREHOOK_ACCOUNT"))
    }

    async fn send<T: DeserializeOwned>(&self, mut request: reqwest::RequestBuilder) -> Result<T, Failure> {
        if let Some(account) = &self.account {
            request = request.header("Surehook-Account", account.as_str());
        }
        let unreachable = |error| self.unreachable(&error);
        let response = request.bearer_auth(&self.key).timeout(self.timeout).send().await.map_err(unreachable)?;
        let (status, bytes) = (response.status(), response.bytes().await.map_err(unreachable)?);
        let json: &[u8] = if bytes.is_empty() { b"null" } else { &bytes };
        if status.is_success()
            && let Ok(body) = serde_json::from_slice(json)
        {
            return Ok(body);
        }
        let detail = match serde_json::from_slice::<Value>(json) {
            Ok(body) if body["detail"].is_string() => {
                text(&body["detail"]).replace("the header Surehook-Account: ID", "--account ID")
            }
            // Under /api/v1.
            Ok(body) if body["detail"][0]["msg"].is_string() => {
                format!("{}: {}", text(&body["detail"][0]["loc"][1]), text(&body["detail"][0]["msg"]))
            }
            _ => format!("{} answered {status}, and not as Surehook does", self.url),
        };
        Err(Failure::Refused { status: status.as_u16(), detail })
    }

    pub(crate) async fn call(&self, method: Method, path: &str, body: impl Serialize) -> Result<Value, Failure> {
        self.call_as(method, path, body).await
    }

    /// For an answer that a [`Value`] would not keep as it is.
    pub(crate) async fn call_as<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: impl Serialize,
    ) -> Result<T, Failure> {
        self.send(self.http.request(method, format!("{}{path}", self.url)).json(&body)).await
    }

    /// A `POST` that is tried again through a short outage, and still acts once.
    pub(crate) async fn post_once(&self, path: &str, body: &impl Serialize) -> Result<Value, Failure> {
        let (url, key) = (format!("{}{path}", self.url), fresh::token());
        patiently(async || self.send(self.http.post(&url).header("Idempotency-Key", &key).json(body)).await).await
    }

    pub(crate) async fn get(&self, path: &str, query: &impl Serialize) -> Result<Value, Failure> {
        self.get_as(path, query).await
    }

    /// For an answer that a [`Value`] would not keep as it is.
    pub(crate) async fn get_as<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T, Failure> {
        self.send(self.http.get(format!("{}{path}", self.url)).query(query)).await
    }

    /// The bytes at a path that takes no key.
    pub(crate) async fn download(&self, path: &str) -> Result<Vec<u8>, Failure> {
        let request = self.http.get(format!("{}{path}", self.url)).timeout(self.timeout);
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        if !status.is_success() {
            return Err(Failure::Refused {
                status: status.as_u16(),
                detail: format!("{} answered {status}", self.url),
            });
        }
        Ok(response.bytes().await.map_err(|error| self.unreachable(&error))?.into())
    }

    fn unreachable(&self, error: &reqwest::Error) -> Failure {
        Failure::Unreachable { url: self.url.clone(), why: explain(error) }
    }

    /// A list's items, read on for as long as `wants_more` says so of those so far.
    pub(crate) async fn list_while(
        &self,
        path: &str,
        query: &impl Serialize,
        wants_more: impl Fn(&[Value]) -> bool,
    ) -> Result<Vec<Value>> {
        self.list_as(path, query, wants_more).await
    }

    /// [`list_while`](Self::list_while), for items that a [`Value`] would not keep as they are.
    pub(crate) async fn list_as<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        wants_more: impl Fn(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            data: Vec<T>,
            next_cursor: Option<String>,
        }
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let paging = [("limit", Some("200")), ("cursor", cursor.as_deref())];
            let ask =
                async || self.send(self.http.get(format!("{}{path}", self.url)).query(query).query(&paging)).await;
            let page: Page<T> = if self.is_patient { patiently(ask).await? } else { ask().await? };
            items.extend(page.data);
            cursor = page.next_cursor;
            if cursor.is_none() || !wants_more(&items) {
                return Ok(items);
            }
        }
    }

    pub(crate) async fn list(&self, path: &str) -> Result<Vec<Value>> {
        self.list_while(path, &(), |_| true).await
    }
}

/// Makes a call that is safe to repeat, again after each failure that may pass, for some seconds.
pub(crate) async fn patiently<T>(mut call: impl AsyncFnMut() -> Result<T, Failure>) -> Result<T, Failure> {
    for wait_ms in [200, 400, 800, 1600, 3200] {
        match call().await {
            Err(failure) if failure.is_passing() => tokio::time::sleep(Duration::from_millis(wait_ms)).await,
            result => return result,
        }
    }
    call().await
}

/// Tells a refusal of the one thing, which is given back, from a failure that stops an import.
pub(crate) fn unless_refused<T>(result: Result<T, Failure>) -> Result<Result<T, String>, Failure> {
    match result {
        Err(Failure::Refused { status: 409 | 413 | 422, detail }) => Ok(Err(detail)),
        other => other.map(Ok),
    }
}

pub(crate) fn fits_a_header(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|b| b.is_ascii_graphic())
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `fields` without those that are `null`, which the API would take as "clear it".
pub(crate) fn given(mut fields: Value) -> Value {
    fields.as_object_mut().expect("is an object").retain(|_, value| !value.is_null());
    fields
}
