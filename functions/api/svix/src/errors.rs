//! Puts problem documents into the two forms that Svix's SDKs parse.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use surehook_http::problem::Problem;
use surehook_service::failure::Failure;

/// What a use case calls a field, and what Svix calls it.
const FIELDS: [(&str, &str); 6] = [
    ("alias", "uid"),
    ("data", "payload"),
    ("events", "eventTypes"),
    ("examples", "schemas"),
    ("schema", "schemas"),
    ("type", "eventType"),
];

pub(crate) async fn in_svix_form(response: Response) -> Response {
    let Some(Problem { status, code, detail, .. }) = response.extensions().get().cloned() else { return response };
    let other = |code: &str| json!({"code": code, "detail": detail});
    let (status, body) = match (status, code) {
        (400, "invalid_json") => (422, invalid("body", &detail, "value_error.jsondecode")),
        (422, _) => {
            let (field, why) = detail.split_once(": ").unwrap_or(("body", &detail));
            (422, invalid(field, why, "value_error"))
        }
        (401, _) => (401, other("authentication_failed")),
        (403, _) => (403, other("insufficient access")),
        (413, _) => (413, other("payload_too_large")),
        (503, _) => (500, other("server_error")),
        _ => (status, other(code)),
    };
    let mut headers = response.into_parts().0.headers;
    [CONTENT_LENGTH, CONTENT_TYPE].iter().for_each(|name| _ = headers.remove(name));
    (StatusCode::from_u16(status).expect("is a status"), headers, Json(body)).into_response()
}

/// `field` is a path such as `channels[0]`, or `query.limit`.
fn invalid(field: &str, why: &str, kind: &str) -> Value {
    let field = FIELDS.iter().find(|(ours, _)| *ours == field).map_or(field, |(_, theirs)| theirs);
    let mut place: Vec<&str> = field.split(['.', '[', ']']).filter(|part| !part.is_empty()).collect();
    match place.first() {
        Some(&("body" | "path" | "query")) => {}
        Some(&"Idempotency-Key") => place.insert(0, "header"),
        _ => place.insert(0, "body"),
    }
    json!({"detail": [{"loc": place, "msg": why, "type": kind}]})
}

/// For a field whose name depends on the operation.
pub(crate) fn renaming(ours: &'static str, theirs: &'static str) -> impl Fn(Failure) -> Failure {
    move |failure| match failure {
        Failure::Invalid { field, why } if field == ours => Failure::invalid(theirs, why),
        other => other,
    }
}

/// It repeats the `name`, which is any text from a path.
pub(crate) fn no_such(what: &str, name: &str) -> Problem {
    Problem::not_found(format!("there is no {what} {name}"))
}
