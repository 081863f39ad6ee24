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
use surehook_catalog::openapi_in::Described;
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

use crate::input::{Field, LeftOut, Query, either};
use crate::page::{Order, Page, Paging};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TypeFields {
    /// It counts only for a `POST`.
    name: Option<EventType>,
    #[serde(default, deserialize_with = "present")]
    description: Field<String>,
    #[serde(default, deserialize_with = "present")]
    schemas: Field<Versions>,
    #[serde(default, deserialize_with = "present")]
    group_name: Field<Label>,
    #[serde(default, deserialize_with = "present")]
    feature_flags: Field<Vec<FeatureFlag>>,
    #[serde(default, deserialize_with = "present")]
    feature_flag: Field<FeatureFlag>,
    archived: Option<bool>,
    deprecated: Option<bool>,
}

impl TypeFields {
    async fn save(self, cx: &Context, name: &EventType, expecting: Expecting) -> Result<SavedType> {
        let left_out = if expecting == Expecting::TheType { LeftOut::Stays } else { LeftOut::IsCleared };
        let (description, group) = (left_out.require("description", self.description)?, left_out.read(self.group_name));
        let schemas = left_out.read(self.schemas).map(Option::unwrap_or_default);
        let lone_flag = self.feature_flag.map(|flag| flag.map(|one| vec![one]));
        let flags = left_out.read(either(self.feature_flags, lone_flag)).map(Option::unwrap_or_default);
        let [archived, deprecated] =
            [self.archived, self.deprecated].map(|flag| left_out.read(flag.map(Some)).map(Option::unwrap_or_default));
        let apply = |to: &mut Definition| {
            // Writing back what was read must not move the type's own examples into its schema. An SDK sorts members
            // and rounds numbers on the way, as `to_value` does.
            let is_written_back = |schemas: &Versions| {
                !to.examples.is_empty() && to_value(schemas).ok() == to_value(to.schemas_with_examples()).ok()
            };
            if let Some(schemas) = schemas.clone().filter(|schemas| !is_written_back(schemas)) {
                (to.schemas, to.examples) = (schemas, Vec::new());
            }
            description.iter().for_each(|text| to.description = text.clone());
            group.iter().for_each(|group| to.group = group.clone());
            flags.iter().for_each(|flags| to.feature_flags = flags.clone());
            (to.archived, to.deprecated) = (archived.unwrap_or(to.archived), deprecated.unwrap_or(to.deprecated));
        };
        catalog::save(cx, name, expecting, apply).await.map_err(|failure| match failure {
            exists @ Failure::EventTypeExists(_) => Problem::from(exists).with_code("event_type_exists"),
            other => other.into(),
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TypeView {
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

impl From<Definition> for TypeView {
    fn from(from: Definition) -> Self {
        Self {
            schemas: Some(from.schemas_with_examples()).filter(|all| !all.0.is_empty()),
            name: from.name,
            description: from.description,
            group_name: from.group,
            feature_flag: from.feature_flags.first().cloned(),
            feature_flags: Some(from.feature_flags).filter(|all| !all.is_empty()),
            archived: from.archived,
            deprecated: from.deprecated,
            created_at: Rfc3339(from.created_at),
            updated_at: Rfc3339(from.saved_by.time()),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct TypeSearch {
    #[serde(default)]
    include_archived: bool,
    #[serde(default)]
    with_content: bool,
}

pub(crate) async fn list(
    State(api): State<Arc<Api>>,
    CatalogReader(viewer): CatalogReader,
    Query(paging): Query<Paging>,
    Query(search): Query<TypeSearch>,
) -> Result<Json<Page>> {
    let asked = paging.by_id(Order::Ascending)?;
    asked.page(catalog::list(&api.cx, &asked.request, &viewer, search.include_archived).await?, |one| {
        let view = TypeView::from(one);
        Ok((view.name.to_string(), TypeView { schemas: view.schemas.filter(|_| search.with_content), ..view }))
    })
}

pub(crate) async fn create(
    ForOperator(cx): ForOperator,
    Body(fields): Body<TypeFields>,
) -> Result<(StatusCode, Json<TypeView>)> {
    let name = fields.name.clone().ok_or_else(|| Problem::invalid("name", "is required"))?;
    Ok((StatusCode::CREATED, Json(fields.save(&cx, &name, Expecting::Nothing).await?.definition.into())))
}

pub(crate) async fn read(
    State(api): State<Arc<Api>>,
    CatalogReader(viewer): CatalogReader,
    Path(name): Path<EventType>,
) -> Result<Json<TypeView>> {
    Ok(Json(catalog::get(&api.cx, &name, &viewer).await?.into()))
}

pub(crate) async fn put(
    ForOperator(cx): ForOperator,
    Path(name): Path<String>,
    Body(fields): Body<TypeFields>,
) -> Result<(StatusCode, Json<TypeView>)> {
    let name = name.parse().map_err(|why| Problem::invalid("path.name", why))?;
    let SavedType { definition, is_new } = fields.save(&cx, &name, Expecting::Anything).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(definition.into())))
}

pub(crate) async fn patch(
    ForOperator(cx): ForOperator,
    Path(name): Path<EventType>,
    Body(fields): Body<TypeFields>,
) -> Result<Json<TypeView>> {
    Ok(Json(fields.save(&cx, &name, Expecting::TheType).await?.definition.into()))
}

#[derive(Deserialize)]
pub(crate) struct Deletion {
    #[serde(default)]
    expunge: bool,
}

pub(crate) async fn delete(
    ForOperator(cx): ForOperator,
    Path(name): Path<EventType>,
    Query(Deletion { expunge }): Query<Deletion>,
) -> Result<StatusCode> {
    catalog::delete(&cx, &name, expunge).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Import {
    spec: Option<ExactJson>,
    spec_raw: Option<String>,
    dry_run: Option<bool>,
    replace_all: Option<bool>,
}

#[derive(Serialize)]
pub(crate) struct ImportAnswer {
    data: Imported,
}

#[derive(Serialize)]
struct Imported {
    modified: Vec<EventType>,
    to_modify: Option<Vec<TypeView>>,
    notes: Vec<String>,
}

/// If one webhook cannot be taken, none is.
pub(crate) async fn import(ForOperator(cx): ForOperator, Body(import): Body<Import>) -> Result<Json<ImportAnswer>> {
    let (field, document) = match (import.spec, import.spec_raw) {
        (Some(document), None) => ("spec", Ok(document)),
        (None, Some(text)) => ("specRaw", openapi_in::parse(&text)),
        _ => return Err(Problem::bad_request("generic_error", "send either spec or specRaw")),
    };
    let webhooks =
        document.and_then(|document| openapi_in::read(&document)).map_err(|why| Problem::invalid(field, why))?;
    let good = |(key, one): openapi_in::Webhook| {
        one.map_err(|why| Problem::invalid(field, format!("the webhook {key}: {why}")))
    };
    let (types, dry_run) = (webhooks.into_iter().map(good).collect::<Result<Vec<_>>>()?, import.dry_run == Some(true));
    let modified = catalog::import(&cx, &types, import.replace_all == Some(true), dry_run).await?;
    let notes: Vec<_> =
        types.iter().flat_map(|one| one.notes.iter().map(|note| format!("{}: {note}", one.name))).collect();
    let preview = |Described { name, definition, feature_flags, .. }: Described| {
        TypeView::from(Definition { feature_flags: feature_flags.unwrap_or_default(), ..definition.named(name) })
    };
    let to_modify = dry_run.then(|| types.into_iter().map(preview).collect::<Vec<_>>());
    Ok(Json(ImportAnswer { data: Imported { modified, to_modify, notes } }))
}
