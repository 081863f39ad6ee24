//! The catalog of event types.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::to_value;
use surehook_api_base::Result;
use surehook_api_base::auth::{CatalogReader, ForOperator};
use surehook_api_base::input::Body;
use surehook_api_base::state::Api;
use surehook_catalog::definition::{Definition, Versions};
use surehook_catalog::exact_json::ExactJson;
use surehook_catalog::openapi_in;
use surehook_catalog::openapi_in::ImportedType;
use surehook_core::account::Label;
use surehook_core::account::feature_flag::FeatureFlag;
use surehook_core::account::policy::present;
use surehook_core::value::ids::EventType;
use surehook_core::value::time::Rfc3339;
use surehook_http::extract::Path;
use surehook_http::problem::Problem;
use surehook_service::catalog;
use surehook_service::catalog::{Expecting, SavedType};
use surehook_service::context::Context;
use surehook_service::failure::Failure;

use crate::input::{BodyField, LeftOut, LenientQuery, merge_names};
use crate::page::{Order, SvixPage, SvixPaging};

/// The body that creates or changes an event type.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EventTypeFields {
    /// Used only by `POST`. The other methods take the name from the path.
    name: Option<EventType>,
    #[serde(default, deserialize_with = "present")]
    description: BodyField<String>,
    #[serde(default, deserialize_with = "present")]
    schemas: BodyField<Versions>,
    #[serde(default, deserialize_with = "present")]
    group_name: BodyField<Label>,
    #[serde(default, deserialize_with = "present")]
    feature_flags: BodyField<Vec<FeatureFlag>>,
    /// The older form of `featureFlags`, which holds a single flag.
    #[serde(default, deserialize_with = "present")]
    feature_flag: BodyField<FeatureFlag>,
    archived: Option<bool>,
    deprecated: Option<bool>,
}

impl EventTypeFields {
    /// Saves these fields to the event type `name`. Fields that were left out stay as they are for a `PATCH`, which
    /// expects the type to exist, and are cleared otherwise.
    async fn save(self, cx: &Context, name: &EventType, expecting: Expecting) -> Result<SavedType> {
        let left_out = if expecting == Expecting::TheType { LeftOut::Stays } else { LeftOut::IsCleared };
        let description = left_out.require("description", self.description)?;
        let group = left_out.read(self.group_name);
        let schemas = left_out.read(self.schemas).map(Option::unwrap_or_default);
        let single_flag = self.feature_flag.map(|field| field.map(|flag| vec![flag]));
        let flags = left_out.read(merge_names(self.feature_flags, single_flag)).map(Option::unwrap_or_default);
        let [archived, deprecated] =
            [self.archived, self.deprecated].map(|flag| left_out.read(flag.map(Some)).map(Option::unwrap_or_default));

        let apply = |stored: &mut Definition| {
            // A client that writes back what it read must not move the type's own examples into its schema. An SDK
            // sorts members and rounds numbers on the way, so compare through `to_value`, which does both too.
            let is_written_back = |schemas: &Versions| {
                !stored.examples.is_empty() && to_value(schemas).ok() == to_value(stored.schemas_with_examples()).ok()
            };
            if let Some(schemas) = schemas.clone().filter(|schemas| !is_written_back(schemas)) {
                stored.schemas = schemas;
                stored.examples = Vec::new();
            }
            if let Some(description) = &description {
                stored.description = description.clone();
            }
            if let Some(group) = &group {
                stored.group = group.clone();
            }
            if let Some(flags) = &flags {
                stored.feature_flags = flags.clone();
            }
            stored.archived = archived.unwrap_or(stored.archived);
            stored.deprecated = deprecated.unwrap_or(stored.deprecated);
        };

        catalog::save(cx, name, expecting, apply).await.map_err(|failure| match failure {
            exists @ Failure::EventTypeExists(_) => Problem::from(exists).with_code("event_type_exists"),
            other => other.into(),
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EventTypeView {
    name: EventType,
    description: String,
    schemas: Option<Versions>,
    group_name: Option<Label>,
    feature_flag: Option<FeatureFlag>,
    feature_flags: Option<Vec<FeatureFlag>>,
    archived: bool,
    deprecated: bool,
    created_at: Rfc3339,
    updated_at: Rfc3339,
}

impl From<Definition> for EventTypeView {
    fn from(definition: Definition) -> Self {
        Self {
            schemas: Some(definition.schemas_with_examples()).filter(|schemas| !schemas.0.is_empty()),
            name: definition.name,
            description: definition.description,
            group_name: definition.group,
            feature_flag: definition.feature_flags.first().cloned(),
            feature_flags: Some(definition.feature_flags).filter(|flags| !flags.is_empty()),
            archived: definition.archived,
            deprecated: definition.deprecated,
            created_at: Rfc3339(definition.created_at),
            updated_at: Rfc3339(definition.saved_by.time()),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct EventTypeQuery {
    #[serde(default)]
    include_archived: bool,
    #[serde(default)]
    with_content: bool,
}

pub(crate) async fn list(
    State(api): State<Arc<Api>>,
    CatalogReader(viewer): CatalogReader,
    LenientQuery(paging): LenientQuery<SvixPaging>,
    LenientQuery(query): LenientQuery<EventTypeQuery>,
) -> Result<Json<SvixPage>> {
    let page = paging.by_id(Order::Ascending)?;
    let types = catalog::list(&api.cx, &page.request, &viewer, query.include_archived).await?;
    page.respond(types, |definition| {
        let mut view = EventTypeView::from(definition);
        if !query.with_content {
            view.schemas = None;
        }
        Ok((view.name.to_string(), view))
    })
}

pub(crate) async fn create(
    ForOperator(cx): ForOperator,
    Body(fields): Body<EventTypeFields>,
) -> Result<(StatusCode, Json<EventTypeView>)> {
    let name = fields.name.clone().ok_or_else(|| Problem::invalid("name", "is required"))?;
    let saved = fields.save(&cx, &name, Expecting::Nothing).await?;
    Ok((StatusCode::CREATED, Json(saved.definition.into())))
}

pub(crate) async fn read(
    State(api): State<Arc<Api>>,
    CatalogReader(viewer): CatalogReader,
    Path(name): Path<EventType>,
) -> Result<Json<EventTypeView>> {
    Ok(Json(catalog::get(&api.cx, &name, &viewer).await?.into()))
}

pub(crate) async fn put(
    ForOperator(cx): ForOperator,
    Path(name): Path<String>,
    Body(fields): Body<EventTypeFields>,
) -> Result<(StatusCode, Json<EventTypeView>)> {
    let name = name.parse().map_err(|why| Problem::invalid("path.name", why))?;
    let SavedType { definition, is_new } = fields.save(&cx, &name, Expecting::Anything).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(definition.into())))
}

pub(crate) async fn patch(
    ForOperator(cx): ForOperator,
    Path(name): Path<EventType>,
    Body(fields): Body<EventTypeFields>,
) -> Result<Json<EventTypeView>> {
    Ok(Json(fields.save(&cx, &name, Expecting::TheType).await?.definition.into()))
}

#[derive(Deserialize)]
pub(crate) struct DeleteTypeQuery {
    #[serde(default)]
    expunge: bool,
}

pub(crate) async fn delete(
    ForOperator(cx): ForOperator,
    Path(name): Path<EventType>,
    LenientQuery(DeleteTypeQuery { expunge }): LenientQuery<DeleteTypeQuery>,
) -> Result<StatusCode> {
    catalog::delete(&cx, &name, expunge).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenApiImport {
    spec: Option<ExactJson>,
    spec_raw: Option<String>,
    dry_run: Option<bool>,
    replace_all: Option<bool>,
}

#[derive(Serialize)]
pub(crate) struct ImportAnswer {
    data: ImportedTypes,
}

#[derive(Serialize)]
struct ImportedTypes {
    modified: Vec<EventType>,
    /// For a dry run, the types as they would be saved.
    to_modify: Option<Vec<EventTypeView>>,
    notes: Vec<String>,
}

/// Imports event types from the `webhooks` of an OpenAPI document. If any webhook is invalid, none is imported.
pub(crate) async fn import(
    ForOperator(cx): ForOperator,
    Body(import): Body<OpenApiImport>,
) -> Result<Json<ImportAnswer>> {
    let (field, document) = match (import.spec, import.spec_raw) {
        (Some(document), None) => ("spec", Ok(document)),
        (None, Some(text)) => ("specRaw", openapi_in::parse(&text)),
        _ => return Err(Problem::bad_request("generic_error", "send either spec or specRaw")),
    };
    let webhooks =
        document.and_then(|document| openapi_in::read(&document)).map_err(|why| Problem::invalid(field, why))?;
    let require_valid = |(key, webhook): openapi_in::Webhook| {
        webhook.map_err(|why| Problem::invalid(field, format!("the webhook {key}: {why}")))
    };
    let types = webhooks.into_iter().map(require_valid).collect::<Result<Vec<_>>>()?;

    let dry_run = import.dry_run == Some(true);
    let modified = catalog::import(&cx, &types, import.replace_all == Some(true), dry_run).await?;

    let notes: Vec<_> = types
        .iter()
        .flat_map(|described| described.notes.iter().map(|note| format!("{}: {note}", described.name)))
        .collect();
    let preview = |ImportedType { name, definition, feature_flags, .. }: ImportedType| {
        EventTypeView::from(Definition {
            feature_flags: feature_flags.unwrap_or_default(),
            ..definition.to_definition(name)
        })
    };
    let to_modify = dry_run.then(|| types.into_iter().map(preview).collect::<Vec<_>>());
    Ok(Json(ImportAnswer { data: ImportedTypes { modified, to_modify, notes } }))
}
