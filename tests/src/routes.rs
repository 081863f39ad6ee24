//! The methods and paths of the routers that have no OpenAPI description. A router lists none, so this reads its
//! source.

const SVIX: &str = include_str!("../../functions/api/svix/src/routes.rs");
const ACCOUNT_PAGES: &str = include_str!("../../functions/api/dashboard/src/account/mod.rs");

/// Those that take a key, with paths that begin after `/api/v1`.
pub fn svix_routes() -> Vec<(String, String)> {
    let source = SVIX.split_once("fn keyed").unwrap().1.split_once("async fn once").unwrap().0;
    let source = source.replace("auth::LOGOUT", r#""/auth/logout""#);
    let routers: Vec<&str> = source.split("Router::new()").skip(1).collect();
    let prefixes = ["/app/{app}/endpoint/{ep}", "/app/{app}/msg/{msg}", ""];
    assert_eq!(routers.len(), prefixes.len(), "a router was added; name its prefix here");
    routers.into_iter().zip(prefixes).flat_map(|(router, prefix)| routes_in(router, prefix)).collect()
}

/// Those that an account's link opens.
pub fn dashboard_routes() -> Vec<(String, String)> {
    assert!(!ACCOUNT_PAGES.contains(".nest(") && !ACCOUNT_PAGES.contains(".merge("), "read that router here too");
    routes_in(ACCOUNT_PAGES, "/portal")
}

fn routes_in(source: &str, prefix: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for route in source.split(".route(").skip(1) {
        let path = route.split('"').nth(1).unwrap().trim_end_matches('/').replace("{*", "{");
        for method in ["get", "post", "put", "patch", "delete"] {
            if route.contains(&format!("{method}(")) {
                found.push((method.to_uppercase(), format!("{prefix}{path}")));
            }
        }
    }
    found
}
