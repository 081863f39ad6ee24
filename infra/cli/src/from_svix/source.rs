//! Reads from the server that is moved away from. It only ever sends `GET`.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::client::{Client, Failure, fits_a_header, patiently};

pub(crate) struct Source(Client);

#[derive(Deserialize)]
struct Page<T> {
    data: Vec<T>,
    iterator: Option<String>,
    #[serde(default)]
    done: bool,
}

impl Source {
    pub(crate) fn new(url: &str, token: &str) -> Result<Self> {
        if !fits_a_header(token.trim()) {
            bail!(Failure::Usage("the token for Svix must be one word of printable ASCII"));
        }
        let url = url.trim().trim_end_matches('/').trim_end_matches("/api/v1");
        let usage = |_| Failure::Usage("--from-svix must be an address such as https://svix.example.com");
        Ok(Self(Client::new(url, token).map_err(usage)?))
    }

    /// `None` if the server has no such thing, or no such operation.
    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Option<T>> {
        match patiently(async || self.0.get_as(&format!("/api/v1{path}"), &query).await).await {
            Ok(answer) => Ok(Some(answer)),
            Err(Failure::Refused { status: 404 | 501, .. }) => Ok(None),
            Err(Failure::Unreachable { url, why }) => {
                bail!(Failure::Refused { status: 503, detail: format!("could not reach Svix at {url}: {why}") })
            }
            Err(failure) => Err(failure).context(format!("Svix did not give {path}")),
        }
    }

    /// A list that every Svix server has.
    pub(crate) async fn list<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        self.list_if_there(path, query)
            .await?
            .context(format!("there is no /api/v1{path} at --from-svix; check the address"))
    }

    pub(crate) async fn list_if_there<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Option<Vec<T>>> {
        let (mut items, mut iterator) = (Vec::new(), None::<String>);
        loop {
            let paging = [("limit", "250")].into_iter().chain(iterator.as_deref().map(|from| ("iterator", from)));
            let query: Vec<_> = paging.chain(query.iter().copied()).collect();
            let Some(page) = self.get::<Page<T>>(path, &query).await? else { return Ok(None) };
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
