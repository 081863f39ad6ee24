use axum::routing::get;
use lambda_http::Error;
use surehook_aws::lambda::Lambda;
use surehook_http::function_url;
use surehook_http::problem::Problem;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let lambda = Lambda::start().await?;
    let inbox = lambda.inbox()?;
    let router = surehook_receiver::router(inbox.clone());
    let router =
        router.route("/healthz", get(async move || inbox.check_health().await.map(|()| "ok").map_err(Problem::from)));
    let router = (router.method_not_allowed_fallback(async || Problem::method_not_allowed()))
        .fallback(async || Problem::not_found("there is no such route; post webhooks to /in/SOURCE"));
    function_url::serve(lambda.metered(router)).await
}
