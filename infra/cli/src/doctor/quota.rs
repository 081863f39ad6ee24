//! Checks that Lambda's concurrency limits let the functions run.

use aws_config::SdkConfig;
use aws_sdk_lambda::Client;

use crate::doctor::report::{CheckProblem, CheckResult, aws_failure, failure, warning};
use crate::doctor::stack::{Function, Stack};

/// With less unreserved concurrency than this, the senders for retries alone can leave the API next to nothing.
const MIN_UNRESERVED: i32 = 100;
/// A quota below this gets a warning. It is AWS's default.
const ADVISED_QUOTA: i32 = 1000;

/// How many functions the AWS account may run at once.
pub(crate) struct LambdaQuota {
    pub total: i32,
    /// The part of the total that no function has reserved.
    pub unreserved: i32,
}

pub(crate) async fn read(lambda: &Client) -> Result<LambdaQuota, CheckProblem> {
    let settings = lambda.get_account_settings().send().await;
    let limit = settings.map_err(aws_failure("lambda:GetAccountSettings"))?.account_limit;
    let total = limit.as_ref().map_or(0, |limit| limit.concurrent_executions);
    Ok(LambdaQuota {
        total,
        unreserved: limit.and_then(|limit| limit.unreserved_concurrent_executions).unwrap_or(total),
    })
}

/// The concurrency that is reserved for `function`, if any is.
pub(crate) async fn reserved_for(lambda: &Client, function: &Function) -> Result<Option<i32>, CheckProblem> {
    let concurrency = lambda.get_function_concurrency().function_name(&function.name).send().await;
    Ok(concurrency.map_err(aws_failure("lambda:GetFunctionConcurrency"))?.reserved_concurrent_executions)
}

/// Checks that the AWS account may run enough functions at once.
pub(crate) async fn check_account_quota(aws: &SdkConfig) -> CheckResult {
    let LambdaQuota { total, unreserved } = read(&Client::new(aws)).await?;
    let what = format!("the account may run {total} functions at once, and {unreserved} of those are not reserved");
    let fix = format!(
        "ask for more, or a few slow endpoints can starve the API. A new account may have to open a support case: \
        aws service-quotas request-service-quota-increase --service-code lambda --quota-code L-B99A9384 \
        --desired-value {}",
        // Service Quotas refuses a value that is not above the default.
        (total - unreserved).max(1) + ADVISED_QUOTA
    );
    match (unreserved, total) {
        (..MIN_UNRESERVED, _) => Err(failure(what, fix)),
        (_, ..ADVISED_QUOTA) => Err(warning(what, fix)),
        _ => Ok(what),
    }
}

/// Checks that no function has a reserved concurrency of 0, which is what the console's button "Throttle" sets.
pub(crate) async fn check_not_throttled(aws: &SdkConfig, stack: &Stack) -> CheckResult {
    let lambda = Client::new(aws);
    let mut stopped = Vec::new();
    for function in &stack.functions {
        if reserved_for(&lambda, function).await? == Some(0) {
            stopped.push(function.name.as_str());
        }
    }
    if stopped.is_empty() {
        return Ok("no function is throttled to zero".into());
    }

    let commands = stopped.iter().map(|name| format!("aws lambda delete-function-concurrency --function-name {name}"));
    let what = format!("a reserved concurrency of 0 keeps {} from running", stopped.join(" and "));
    Err(failure(what, commands.collect::<Vec<_>>().join("; ")))
}
