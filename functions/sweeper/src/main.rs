use std::time::Duration;

use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use surehook_aws::lambda::Lambda;
use surehook_store::clock::Deadline;
use surehook_sweeper::Sweeper;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let lambda = Lambda::start().await?;
    let sweeper = Sweeper::on(&lambda)?;
    let handle = async |event: LambdaEvent<IgnoredAny>| {
        let deadline = Deadline::before(event.context.deadline(), Duration::from_secs(10));
        match lambda.invoke(sweeper.sweep(deadline)).await {
            report if report.faults == 0 => Ok(report),
            report => Err(Error::from(format!("{} chores failed; the next sweep takes them up", report.faults))),
        }
    };
    lambda_runtime::run(service_fn(&handle)).await
}
