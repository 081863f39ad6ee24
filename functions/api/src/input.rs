//! Extractors for bodies, query strings and paths, which refuse with a problem document.

use std::str::FromStr;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use surehook_http::parsing::{parse, read_body, refusal};

use crate::{Problem, Result};

const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;

/// A JSON object. An empty body is `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        parse(&read_body(request.into_body(), MAX_BODY_BYTES, "the body is over 4 MiB; send less at a time").await?)
            .map(Self)
    }
}

pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        parsed.map(Self).map_err(|error| refusal("query", &error))
    }
}

/// Ids in the path. One that cannot be an id names nothing, so it is 404.
pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|why| Problem::not_found(format!("nothing has that id ({})", why.body_text())))
    }
}

/// A cursor is the id of the last item that was looked at. An empty one starts at the top.
pub(crate) fn position<T: FromStr>(cursor: Option<&str>) -> Result<Option<T>> {
    let parsed = cursor.filter(|cursor| !cursor.is_empty()).map(str::parse).transpose();
    parsed.map_err(|_| Problem::invalid("cursor", "is not one of this list's; pass nextCursor as it came"))
}
