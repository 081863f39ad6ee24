use lambda_http::Error;
use surehook_api::state::Api;
use surehook_aws::lambda::Lambda;
use surehook_http::function_url;

// The AWS SDK allocates so much that this takes a fifth off the CPU time of a delivery.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let lambda = Lambda::start().await?;
    let router = Api::on(&lambda)?.router();
    function_url::serve(lambda.metered(router)).await
}
