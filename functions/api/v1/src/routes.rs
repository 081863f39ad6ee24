//! Lists the routes under `/v1`. Each handler states its own path, so the OpenAPI description cannot drift from the
//! router.

use std::sync::Arc;

use surehook_api_base::state::Api;
use surehook_http::received;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

use crate::{
    accounts, audit, branding, catalog, counts, feed, holds, imports, jobs, keys, links, log, manual, missing,
    operator_keys, publish, recalls, replays, sources, subscriptions, unhealthy,
};

const RECEIVED_EVENT: &str = "/v1/sources/{source}/events/{*event}";

/// Returns the routes under `/v1`, all of which take a key, with their OpenAPI description.
pub fn authenticated() -> OpenApiRouter<Arc<Api>> {
    let router = OpenApiRouter::new()
        .routes(routes!(publish::one, feed::list))
        .routes(routes!(publish::batch, feed::read_batch, recalls::erase_event_named_batch))
        .routes(routes!(feed::read, recalls::erase))
        .routes(routes!(feed::tagged))
        .routes(routes!(catalog::list))
        .routes(routes!(catalog::describe))
        .merge(with_slashes_in_name("/v1/event-types/{*name}", routes!(catalog::read, catalog::put, catalog::delete)))
        .routes(routes!(accounts::list))
        .routes(routes!(accounts::read, accounts::put, accounts::delete))
        .routes(routes!(keys::list, keys::create))
        .routes(routes!(keys::revoke))
        .routes(routes!(links::create, links::end))
        .routes(routes!(accounts::me))
        .routes(routes!(subscriptions::list, subscriptions::create))
        .routes(routes!(subscriptions::read, subscriptions::update, subscriptions::delete))
        .routes(routes!(subscriptions::secret))
        .routes(routes!(subscriptions::rotate_secret))
        .routes(routes!(subscriptions::drop_old_secret))
        .routes(routes!(log::stats))
        .routes(routes!(missing::count, missing::dismiss))
        .routes(routes!(missing::recover))
        .routes(routes!(replays::ping))
        .routes(routes!(replays::start))
        .routes(routes!(replays::one_event))
        .routes(routes!(replays::read))
        .routes(routes!(log::of_event))
        .routes(routes!(log::of_subscription))
        .routes(routes!(log::of_account))
        .routes(routes!(counts::of_account))
        .routes(routes!(counts::of_all_accounts))
        .routes(routes!(counts::usage))
        .routes(routes!(jobs::list))
        .routes(routes!(jobs::read))
        .routes(routes!(jobs::cancel))
        .routes(routes!(unhealthy::list))
        .routes(routes!(replays::start_for_all))
        .routes(routes!(holds::list, holds::create))
        .routes(routes!(holds::lift))
        .routes(routes!(recalls::start))
        .routes(routes!(imports::run))
        .routes(routes!(branding::read, branding::put))
        .routes(routes!(links::create_for_operator, links::end_for_operator))
        .routes(routes!(operator_keys::list, operator_keys::create))
        .routes(routes!(operator_keys::revoke))
        .routes(routes!(audit::list_all))
        .routes(routes!(audit::list_own))
        .routes(routes!(sources::list, sources::put))
        .routes(routes!(sources::events))
        .routes(routes!(sources::refusals))
        .routes(routes!(sources::search))
        .routes(routes!(sources::test))
        .merge(with_slashes_in_name("/v1/sources/{source}/bodies/{*event}", routes!(sources::body)))
        .merge(with_slashes_in_name(RECEIVED_EVENT, routes!(sources::event, sources::erase)))
        .merge(with_slashes_in_name(
            RECEIVED_EVENT,
            routes!(sources::replay).map(|one| one.fallback(received::wrong_method)),
        ));

    let delivery_routes = [
        routes!(log::read),
        routes!(log::attempts),
        routes!(replays::redeliver),
        routes!(manual::retry),
        routes!(manual::cancel),
    ];
    delivery_routes
        .into_iter()
        .fold(router, |router, route| router.routes(route.clone()).routes(under_subscription(route)))
}

/// Mounts routes at `path`, in which the whole rest of the path is an event type's name or a vendor's id. Either can
/// contain a slash, and some proxies decode `%2F`.
fn with_slashes_in_name(path: &str, routes: UtoipaMethodRouter<Arc<Api>>) -> OpenApiRouter<Arc<Api>> {
    let handler = routes.2.clone();
    let description = OpenApiRouter::new().routes(routes).into_openapi();
    OpenApiRouter::with_openapi(description).route(path, handler)
}

/// Returns a copy of a delivery's route that is mounted under `/v1/webhooks/{id}`.
fn under_subscription((schemas, mut paths, handler): UtoipaMethodRouter<Arc<Api>>) -> UtoipaMethodRouter<Arc<Api>> {
    for (path, mut item) in std::mem::take(&mut paths.paths) {
        for operation in item.get.iter_mut().chain(&mut item.post) {
            operation.operation_id = operation.operation_id.take().map(|id| id + "OfWebhook");
        }
        paths.paths.insert(path.replace("/v1", "/v1/webhooks/{id}"), item);
    }
    (schemas, paths, handler)
}
