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
        // The chores that are under way at the deadline can be slow too. Each may be stopped anywhere.
        let end = Deadline::before(event.context.deadline(), Duration::from_secs(1));
        match lambda.invoke(tokio::time::timeout(end.left(), sweeper.sweep(deadline))).await {
            Ok(report) if report.faults == 0 => Ok(report),
            Ok(report) => Err(Error::from(format!("{} chores failed; the next sweep takes them up", report.faults))),
            Err(_) => Err(Error::from("some chores ran out of time; the next sweep takes them up")),
        }
    };
    lambda_runtime::run(service_fn(&handle)).await
}
