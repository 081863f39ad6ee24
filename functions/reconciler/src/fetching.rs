//! Fetches one page of a source's feed.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue, LINK, RETRY_AFTER};
use secrecy::ExposeSecret;
use surehook_core::attempt::parse_retry_after;
use surehook_core::polling::{Fetched, Mark};
use surehook_core::sources::Poll;
use surehook_core::time::Time;
use surehook_http::client;
use surehook_service::poll::{FeedFailure, Feeds};
use surehook_store::Error;

const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGE_BYTES: usize = 16 * 1024 * 1024;

pub(crate) struct Fetcher(reqwest::Client);

impl Fetcher {
    pub fn new() -> Result<Self, Error> {
        client::build(&[], |client| client.timeout(PAGE_TIMEOUT)).map(Self)
    }
}

fn unreachable(error: reqwest::Error) -> FeedFailure {
    let why = format!("could not fetch the feed: {}", client::explain(&error));
    FeedFailure { why, wait: None, spoils_cursor: false }
}

#[async_trait]
impl Feeds for Fetcher {
    async fn fetch(&self, poll: &Poll, mark: &Mark, now: Time) -> Result<Fetched, FeedFailure> {
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        for (name, value) in poll.headers.pairs() {
            headers.insert(HeaderName::try_from(name).expect("checked"), value.try_into().expect("checked"));
        }
        let url = poll.page_url(mark);
        let mut request = self.0.get(url.clone()).headers(headers);
        if let Some(token) = &poll.token {
            request = request.bearer_auth(token.expose_secret().trim());
        }
        let mut response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if !status.is_success() {
            let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
            return Err(FeedFailure {
                why: format!("the feed answered {status}"),
                wait: asked.and_then(|text| parse_retry_after(text, now)),
                spoils_cursor: !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS && asked.is_none(),
            });
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_PAGE_BYTES {
                let why = "a page of the feed is over 16 MiB; ask for smaller ones in poll.url".into();
                return Err(FeedFailure { why, wait: None, spoils_cursor: false });
            }
        }
        let links =
            response.headers().get_all(LINK).iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into());
        Ok(Fetched { url, links: links.collect(), body: bytes })
    }
}
