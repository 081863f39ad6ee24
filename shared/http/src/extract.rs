//! Extractors for query strings, paths and keys, which refuse with a problem document.

use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::parsing::refusal;
use crate::problem::Problem;

type Result<T> = std::result::Result<T, Problem>;

/// The parsed query string. A refusal names the parameter that is wrong.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        parsed.map(Self).map_err(|error| refusal("query", &error))
    }
}

/// The ids in the path. A segment that is not a valid id names nothing, so the answer is 404.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|why| Problem::not_found(format!("nothing has that id ({})", why.body_text())))
    }
}

/// Parses a list's cursor, which is the id of the last item that was looked at. An empty or absent cursor gives `None`,
/// the start of the list.
pub fn parse_cursor<T: FromStr>(cursor: Option<&str>) -> Result<Option<T>> {
    let parsed = cursor.filter(|cursor| !cursor.is_empty()).map(str::parse).transpose();
    parsed.map_err(|_| Problem::invalid("cursor", "is not one of this list's; pass nextCursor as it came"))
}

/// Returns the token in the header `Authorization: Bearer`.
pub fn bearer(headers: &HeaderMap) -> Result<&str> {
    let value = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    token.ok_or_else(|| Problem::unauthorized("send a key in the header Authorization: Bearer KEY"))
}
