//! The reconciler as a Lambda function that a schedule invokes.

use std::time::Duration;

use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use surehook_aws::lambda::Lambda;
use surehook_reconciler::Reconciler;
use surehook_store::clock::Deadline;

/// How long before the function's timeout polling stops, so that the page under way can be finished.
const DEADLINE_MARGIN: Duration = Duration::from_secs(60);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let lambda = Lambda::start().await?;
    let reconciler = Reconciler::on(&lambda)?;
    let handle = async |event: LambdaEvent<IgnoredAny>| {
        let deadline = Deadline::before(event.context.deadline(), DEADLINE_MARGIN);
        Ok::<_, Error>(lambda.invoke(reconciler.poll(deadline)).await?)
    };
    lambda_runtime::run(service_fn(&handle)).await
}
