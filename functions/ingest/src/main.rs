//! The ingest function's entry point on Lambda.

use lambda_runtime::{Error, LambdaEvent};
use surehook_aws::lambda::Lambda;
use surehook_http::otlp::Exporter;
use surehook_http::runtime;
use surehook_ingest::Ingest;

// The AWS SDK allocates so much that this allocator takes a fifth off the CPU time of a delivery.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let lambda = Lambda::start().await?;
    let ingest = Ingest::on(&lambda)?;
    let handle = async |event: LambdaEvent<_>| Ok::<_, Error>(lambda.invoke(ingest.handle(event.payload)).await);
    runtime::run(Exporter::of(&ingest.cx), &handle).await
}
