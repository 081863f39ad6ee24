//! Converts problem documents into the two forms of error that Svix's SDKs parse: a validation error, and a code with a
//! detail.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use surehook_http::problem::Problem;
use surehook_service::failure::Failure;

/// Pairs of a field's name in Surehook's use cases and its name in Svix's API.
const FIELD_NAMES: [(&str, &str); 6] = [
    ("alias", "uid"),
    ("data", "payload"),
    ("events", "eventTypes"),
    ("examples", "schemas"),
    ("schema", "schemas"),
    ("type", "eventType"),
];

/// Rewrites a response that carries a [`Problem`] as Svix's error. Any other response passes unchanged.
pub(crate) async fn in_svix_form(response: Response) -> Response {
    let Some(Problem { status, code, detail, .. }) = response.extensions().get().cloned() else { return response };
    let coded_error = |code: &str| json!({"code": code, "detail": detail});
    let (status, body) = match (status, code) {
        (400, "invalid_json") => (422, validation_error("body", &detail, "value_error.jsondecode")),
        (422, _) => {
            let (field, why) = detail.split_once(": ").unwrap_or(("body", &detail));
            (422, validation_error(field, why, "value_error"))
        }
        (401, _) => (401, coded_error("authentication_failed")),
        (403, _) => (403, coded_error("insufficient access")),
        (413, _) => (413, coded_error("payload_too_large")),
        (503, _) => (500, coded_error("server_error")),
        _ => (status, coded_error(code)),
    };

    let mut headers = response.into_parts().0.headers;
    headers.remove(CONTENT_LENGTH);
    headers.remove(CONTENT_TYPE);
    (StatusCode::from_u16(status).expect("is a status"), headers, Json(body)).into_response()
}

/// Builds the body of a validation error. `field` is a path such as `channels[0]` or `query.limit`.
fn validation_error(field: &str, why: &str, kind: &str) -> Value {
    let field = FIELD_NAMES.iter().find(|(ours, _)| *ours == field).map_or(field, |(_, theirs)| theirs);
    let mut location: Vec<&str> = field.split(['.', '[', ']']).filter(|part| !part.is_empty()).collect();
    match location.first() {
        Some(&("body" | "path" | "query")) => {}
        Some(&"Idempotency-Key") => location.insert(0, "header"),
        _ => location.insert(0, "body"),
    }
    json!({"detail": [{"loc": location, "msg": why, "type": kind}]})
}

/// Returns a function that renames the field `ours` to `theirs` in a failure. This is for a field whose name in Svix's
/// API depends on the operation.
pub(crate) fn rename_field(ours: &'static str, theirs: &'static str) -> impl Fn(Failure) -> Failure {
    move |failure| match failure {
        Failure::Invalid { field, why } if field == ours => Failure::invalid(theirs, why),
        other => other,
    }
}

/// Returns a 404 that quotes `name`, which can be any text from a path.
pub(crate) fn no_such(what: &str, name: &str) -> Problem {
    Problem::not_found(format!("there is no {what} {name}"))
}
