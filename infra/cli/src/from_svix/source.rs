//! Reads from the Svix server that is being imported. It only ever sends `GET`.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::client::{ApiClient, CommandError, fits_a_header, with_retries};

pub(crate) struct SvixServer(ApiClient);

#[derive(Deserialize)]
struct SvixPage<T> {
    data: Vec<T>,
    /// Svix's cursor for the next page.
    iterator: Option<String>,
    #[serde(default)]
    done: bool,
}

impl SvixServer {
    pub(crate) fn new(url: &str, token: &str) -> Result<Self> {
        if !fits_a_header(token.trim()) {
            bail!(CommandError::Usage("the token for Svix must be one word of printable ASCII"));
        }
        let url = url.trim().trim_end_matches('/').trim_end_matches("/api/v1");
        let usage = |_| CommandError::Usage("--from-svix must be an address such as https://svix.example.com");
        Ok(Self(ApiClient::new(url, token).map_err(usage)?))
    }

    /// Reads `path` under `/api/v1`, with retries. `None` if the server has no such item, or no such operation.
    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Option<T>> {
        match with_retries(async || self.0.get_as(&format!("/api/v1{path}"), &query).await).await {
            Ok(answer) => Ok(Some(answer)),
            Err(CommandError::Refused { status: 404 | 501, .. }) => Ok(None),
            Err(CommandError::Unreachable { url, why }) => {
                bail!(CommandError::Refused { status: 503, detail: format!("could not reach Svix at {url}: {why}") })
            }
            Err(failure) => Err(failure).context(format!("Svix did not give {path}")),
        }
    }

    /// Reads all pages of a list that every Svix server has. If the list is not there, the address is wrong.
    pub(crate) async fn list<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        self.list_if_there(path, query)
            .await?
            .context(format!("there is no /api/v1{path} at --from-svix; check the address"))
    }

    /// Reads all pages of a list. `None` if the server has no such list.
    pub(crate) async fn list_if_there<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Option<Vec<T>>> {
        let mut items = Vec::new();
        let mut iterator: Option<String> = None;
        loop {
            let paging = [("limit", "250")].into_iter().chain(iterator.as_deref().map(|from| ("iterator", from)));
            let query: Vec<_> = paging.chain(query.iter().copied()).collect();
            let Some(page) = self.get::<SvixPage<T>>(path, &query).await? else { return Ok(None) };
            items.extend(page.data);
            if page.done {
                return Ok(Some(items));
            }
            let next = page.iterator;
            ensure!(next.is_some() && next != iterator, "Svix's list {path} does not go on, and is not done");
            iterator = next;
        }
    }
}
