//! The sweeper's entry point on Lambda.

use std::time::Duration;

use lambda_runtime::{Error, LambdaEvent};
use serde::de::IgnoredAny;
use surehook_aws::lambda::Lambda;
use surehook_http::otlp::Exporter;
use surehook_http::runtime;
use surehook_store::clock::Deadline;
use surehook_sweeper::Sweeper;

/// How long before Lambda's deadline a sweep stops taking on work.
const WIND_DOWN_MARGIN: Duration = Duration::from_secs(10);
/// How long before Lambda's deadline a sweep is cut off. The chores that are still under way can be slow, and each can
/// safely be stopped anywhere.
const CUT_OFF_MARGIN: Duration = Duration::from_secs(1);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let lambda = Lambda::start().await?;
    let sweeper = Sweeper::on(&lambda)?;
    let handle = async |event: LambdaEvent<IgnoredAny>| {
        let deadline = Deadline::before(event.context.deadline(), WIND_DOWN_MARGIN);
        let cut_off = Deadline::before(event.context.deadline(), CUT_OFF_MARGIN);
        match lambda.invoke(tokio::time::timeout(cut_off.left(), sweeper.sweep(deadline))).await {
            Ok(report) if report.faults == 0 => Ok(report),
            Ok(report) => Err(Error::from(format!("{} chores failed; the next sweep takes them up", report.faults))),
            Err(_) => Err(Error::from("some chores ran out of time; the next sweep takes them up")),
        }
    };
    runtime::run(Exporter::of(&sweeper.cx), &handle).await
}
