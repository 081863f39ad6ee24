//! Extractors for bodies, query strings and paths, which refuse with a problem document.

use axum::extract::{FromRequest, Request};
use serde::de::DeserializeOwned;
pub(crate) use surehook_http::extract::{Path, Query, position};
use surehook_http::parsing::{parse, read_body};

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
