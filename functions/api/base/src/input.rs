//! Reads request bodies, and refuses a bad body with a problem document.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use serde::de::DeserializeOwned;
use surehook_http::parsing::{parse, read_body};
use surehook_http::problem::Problem;

use crate::Result;

const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;

/// Reads a whole body, and refuses it if it is over 4 MiB.
pub async fn body_bytes(body: axum::body::Body) -> Result<Bytes> {
    read_body(body, MAX_BODY_BYTES, "the body is over 4 MiB; send less at a time").await
}

/// Extracts a JSON object from the request's body. An empty body is read as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        parse(&body_bytes(request.into_body()).await?).map(Self)
    }
}
