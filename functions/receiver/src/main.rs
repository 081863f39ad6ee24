//! The receiver as a Lambda function behind a Function URL.

use lambda_http::Error;
use surehook_aws::lambda::Lambda;
use surehook_http::function_url;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let lambda = Lambda::start().await?;
    let router = surehook_receiver::standalone_router(lambda.inbox()?);
    function_url::serve(lambda.behind_function_url(router)?, None).await
}
