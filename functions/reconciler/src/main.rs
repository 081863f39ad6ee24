use std::time::Duration;

use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use surehook_aws::lambda::Lambda;
use surehook_reconciler::Reconciler;
use surehook_store::clock::Deadline;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let lambda = Lambda::start().await?;
    let reconciler = Reconciler::on(&lambda)?;
    let handle = async |event: LambdaEvent<IgnoredAny>| {
        // Time for the page that is under way.
        let deadline = Deadline::before(event.context.deadline(), Duration::from_secs(60));
        Ok::<_, Error>(lambda.invoke(reconciler.poll(deadline)).await?)
    };
    lambda_runtime::run(service_fn(&handle)).await
}
