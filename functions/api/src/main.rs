//! Starts the API function on Lambda, behind a Function URL.

use axum::Router;
use lambda_http::Error;
use surehook_api::router::router;
use surehook_api_base::state::Api;
use surehook_aws::lambda::Lambda;
use surehook_http::function_url;
use surehook_http::otlp::Exporter;

// The AWS SDK allocates so much that mimalloc takes a fifth off the CPU time of a delivery.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let lambda = Lambda::start().await?;
    let api = Api::from_lambda(&lambda)?;
    let exporter = Exporter::of(&api.cx);
    function_url::serve(lambda.behind_function_url(router(api, Router::new()))?, exporter).await
}
