//! Adds to the handlers' OpenAPI description what all operations share: authentication, path parameters, headers and
//! error responses.

use serde_json::{Value, json};
use surehook_api_base::idempotency::SELF_IDEMPOTENT_PATHS;
use surehook_core::audit::action::Action;
use surehook_core::counts::series::Interval;
use surehook_core::delivery::Status;
use surehook_core::render::access::TokenParams;
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::signature::Signature;
use surehook_core::value::time::Rfc3339;
use surehook_http::problem::Problem;
use utoipa::OpenApi;

use crate::unhealthy::Trouble;

/// Declares the schemas that no request or response body refers to.
#[derive(OpenApi)]
#[openapi(components(schemas(
    Action,
    Interval,
    Problem,
    Rfc3339,
    Signature,
    Status,
    TokenParams,
    Trouble,
    TypePattern
)))]
struct UnreferencedSchemas;

/// The tags of the operations that take no `Surehook-Account` header.
const TAGS_WITHOUT_ACCOUNT_HEADER: [&str; 5] = ["accounts", "catalog", "operator", "publishing", "receiving"];

/// Each error status, with its description.
const PROBLEMS: [(&str, &str); 9] = [
    ("400", "The body is not JSON, or broke off"),
    ("401", "No key, or an unknown one"),
    ("403", "The wrong kind of key"),
    ("404", "No such thing in this account"),
    ("409", "An id or an Idempotency-Key in use, a limit on a count, or a thing in the wrong state"),
    ("413", "A body over 4 MiB, or data over 1 MiB"),
    ("422", "An invalid or unknown field"),
    ("429", "A rate limit; see Retry-After"),
    ("503", "Try again"),
];

/// Returns the whole OpenAPI document, given the part that the handlers' attributes generate.
pub fn complete(handlers: utoipa::openapi::OpenApi) -> Value {
    let mut description = json!(UnreferencedSchemas::openapi().merge_from(handlers));
    description["info"] = json!({
        "title": "Surehook",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Webhook delivery. Routes say `webhooks` for an account's subscriptions.",
        "license": {"name": env!("CARGO_PKG_LICENSE")},
    });
    description["security"] = json!([{"key": []}]);
    description["components"]["securitySchemes"] = json!({"key": {
        "type": "http",
        "scheme": "bearer",
        "description": "The admin key for `accounts`, `operator` and `receiving`; that or the publish key for `publishing`; \
            any key to read the `catalog`, and the admin key to change it; \
            for the rest an account key, or the admin key with `Surehook-Account`. \
            A named key of the scope `admin` or `publish` stands in for the admin key or the publish key. \
            One of the scope `read` stands in for the admin key on any `GET` but that of a secret.",
    }});

    let schemas = description["components"]["schemas"].clone();
    for (path, item) in description["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            complete_operation(path, method, operation, &schemas);
        }
    }
    description
}

/// Adds the path parameters, the shared headers and the error responses to one operation.
fn complete_operation(path: &str, method: &str, operation: &mut Value, schemas: &Value) {
    let mut parameters = path_parameters(path);
    let declared = operation["parameters"].as_array().into_iter().flatten();
    parameters.extend(declared.filter(|parameter| parameter["in"] != "path").cloned());
    if method == "post" && !SELF_IDEMPOTENT_PATHS.contains(&path) {
        let description = "For 24 hours, a repeat gets the first 2xx answer and does nothing";
        let schema = json!({"type": "string", "minLength": 1, "maxLength": 255});
        parameters
            .push(json!({"name": "Idempotency-Key", "in": "header", "description": description, "schema": schema}));
    }
    if !TAGS_WITHOUT_ACCOUNT_HEADER.iter().any(|tag| operation["tags"][0] == *tag) {
        let description = "The account, with the admin key";
        let schema = json!({"$ref": "#/components/schemas/AccountId"});
        parameters
            .push(json!({"name": "Surehook-Account", "in": "header", "description": description, "schema": schema}));
    }
    operation["parameters"] = parameters.into();

    let has_body = operation.get("requestBody").is_some();
    if let Some(body) = operation.get_mut("requestBody") {
        // An empty body is read as `{}`, so a body is required only if its schema has a required field.
        let name = body["content"]["application/json"]["schema"]["$ref"]
            .as_str()
            .and_then(|reference| reference.rsplit('/').next());
        body["required"] = name.is_some_and(|name| schemas[name]["required"].is_array()).into();
    }

    for (status, description) in PROBLEMS {
        let applies = match status {
            "400" | "413" => has_body,
            "409" => ["post", "put", "patch"].contains(&method),
            _ => true,
        };
        if applies {
            let content = json!({"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}});
            operation["responses"][status] = json!({"description": description, "content": content});
        }
    }
}

/// Describes each `{parameter}` of `path`. The segment before a parameter tells which kind of id it is.
fn path_parameters(path: &str) -> Vec<Value> {
    let parameter = |(collection, segment): (&str, &str)| {
        let name = segment.strip_prefix('{')?.strip_suffix('}')?;
        let schema = match collection {
            "accounts" => json!({"$ref": "#/components/schemas/AccountId"}),
            "webhooks" => json!({"$ref": "#/components/schemas/SubscriptionId"}),
            "sources" => json!({"$ref": "#/components/schemas/SourceName"}),
            "events" | "bodies" if path.starts_with("/v1/sources/") => {
                json!({"$ref": "#/components/schemas/ReceivedId"})
            }
            "events" => json!({"$ref": "#/components/schemas/EventId"}),
            "tags" => json!({"$ref": "#/components/schemas/Tag"}),
            "event-types" => json!({"$ref": "#/components/schemas/EventType"}),
            _ => json!({"type": "string"}),
        };
        Some(json!({"name": name, "in": "path", "required": true, "schema": schema}))
    };
    path.split('/').zip(path.split('/').skip(1)).filter_map(parameter).collect()
}
