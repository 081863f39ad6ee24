//! The catalog of event types.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use surehook_api_base::Result;
use surehook_api_base::auth::{CatalogReader, ForOperator};
use surehook_api_base::input::Body;
use surehook_api_base::state::Api;
use surehook_catalog::definition::{Definition, MAX_TYPES, NewDefinition};
use surehook_catalog::exact_json::ExactJson;
use surehook_catalog::openapi_out;
use surehook_core::account::Label;
use surehook_core::value::ids::EventType;
use surehook_core::value::time::Rfc3339;
use surehook_http::extract::{Path, Query, parse_cursor};
use surehook_http::page::{Limit, Page};
use surehook_http::problem::Problem;
use surehook_service::catalog;
use surehook_service::paging::PageRequest;
use utoipa::{IntoParams, ToSchema};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = EventTypeEntry)]
pub(crate) struct TypeView {
    name: EventType,
    description: String,
    #[schema(value_type = Option<Value>)]
    schema: Option<ExactJson>,
    /// Its own, or else those within its schema.
    #[schema(value_type = Vec<Value>)]
    examples: Vec<ExactJson>,
    group: Option<Label>,
    deprecated: bool,
    archived: bool,
    created_at: Rfc3339,
    updated_at: Rfc3339,
}

impl From<Definition> for TypeView {
    fn from(definition: Definition) -> Self {
        let schema = definition.schema().cloned();
        let examples = definition.examples().to_vec();
        let created_at = Rfc3339(definition.created_at);
        let updated_at = Rfc3339(definition.saved_by.time());
        let Definition { name, description, group, deprecated, archived, .. } = definition;
        Self { name, description, schema, examples, group, deprecated, archived, created_at, updated_at }
    }
}

/// Register or replace an event type
#[utoipa::path(
    put, path = "/v1/event-types/{name}", operation_id = "putEventType", tag = "catalog",
    request_body = NewDefinition,
    responses(
        (status = 200, description = "Replaced", body = TypeView),
        (status = 201, description = "Registered", body = TypeView),
    ),
)]
pub(crate) async fn put(
    ForOperator(cx): ForOperator,
    Path(name): Path<String>,
    Body(new): Body<NewDefinition>,
) -> Result<(StatusCode, Json<TypeView>)> {
    let name = name.parse().map_err(|why| Problem::invalid("name", why))?;
    let saved = catalog::put(&cx, &name, &new).await?;
    let status = if saved.is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(saved.definition.into())))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct TypeQuery {
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 200, default = 50)]
    limit: Limit,
    cursor: Option<String>,
    /// Whether to list the archived ones too.
    #[serde(default)]
    archived: bool,
}

/// List the event types, by name
#[utoipa::path(
    get, path = "/v1/event-types", operation_id = "listEventTypes", tag = "catalog",
    params(TypeQuery),
    responses((status = 200, description = "A page", body = Page<TypeView>)),
)]
pub(crate) async fn list(
    State(api): State<Arc<Api>>,
    CatalogReader(viewer): CatalogReader,
    Query(query): Query<TypeQuery>,
) -> Result<Json<Page<TypeView>>> {
    let request =
        PageRequest { past: parse_cursor(query.cursor.as_deref())?, descending: false, limit: query.limit.0 + 1 };
    let types = catalog::list(&api.cx, &request, &viewer, query.archived).await?.items;
    let views = types.into_iter().map(|definition| (definition.name.to_string(), definition.into()));
    Ok(Json(Page::of(views, query.limit)))
}

/// Read an event type, even an archived one
#[utoipa::path(
    get, path = "/v1/event-types/{name}", operation_id = "getEventType", tag = "catalog",
    responses((status = 200, description = "The event type", body = TypeView)),
)]
pub(crate) async fn read(
    State(api): State<Arc<Api>>,
    CatalogReader(viewer): CatalogReader,
    Path(name): Path<EventType>,
) -> Result<Json<TypeView>> {
    Ok(Json(catalog::get(&api.cx, &name, &viewer).await?.into()))
}

/// Read the event types as the `webhooks` of an OpenAPI 3.1 document
#[utoipa::path(
    get, path = "/v1/event-types.openapi.json", operation_id = "describeEventTypes", tag = "catalog",
    responses((status = 200, description = "The document", body = Object)),
)]
pub(crate) async fn describe(
    State(api): State<Arc<Api>>,
    CatalogReader(viewer): CatalogReader,
) -> Result<Json<ExactJson>> {
    let all_types = PageRequest { past: None, descending: false, limit: 2 * MAX_TYPES };
    let types = catalog::list(&api.cx, &all_types, &viewer, false).await?.items;
    Ok(Json(openapi_out::describe(&types, &api.cx.settings.brand)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Deletion {
    /// Whether to remove it for good.
    #[serde(default)]
    expunge: bool,
}

/// Archive an event type
#[utoipa::path(
    delete, path = "/v1/event-types/{name}", operation_id = "archiveEventType", tag = "catalog",
    params(Deletion),
    responses((status = 204, description = "Archived")),
)]
pub(crate) async fn delete(
    ForOperator(cx): ForOperator,
    Path(name): Path<EventType>,
    Query(Deletion { expunge }): Query<Deletion>,
) -> Result<StatusCode> {
    catalog::delete(&cx, &name, expunge).await?;
    Ok(StatusCode::NO_CONTENT)
}
