//! Whether Lambda lets the functions run.

use aws_config::SdkConfig;
use aws_sdk_lambda::Client;

use crate::doctor::report::{Finding, Problem, failure, unanswered, warning};
use crate::doctor::stack::{Function, Stack};

/// Below it, the senders for retries alone can leave the API next to nothing.
const LEAST: i32 = 100;
const ADVISED: i32 = 1000;

/// How many functions the account may run at once.
pub(crate) struct Quota {
    pub all: i32,
    /// Those that no function has reserved.
    pub free: i32,
}

pub(crate) async fn read(lambda: &Client) -> Result<Quota, Problem> {
    let settings = lambda.get_account_settings().send().await;
    let limit = settings.map_err(unanswered("lambda:GetAccountSettings"))?.account_limit;
    let all = limit.as_ref().map_or(0, |limit| limit.concurrent_executions);
    Ok(Quota { all, free: limit.and_then(|limit| limit.unreserved_concurrent_executions).unwrap_or(all) })
}

pub(crate) async fn reserved_for(lambda: &Client, function: &Function) -> Result<Option<i32>, Problem> {
    let concurrency = lambda.get_function_concurrency().function_name(&function.name).send().await;
    Ok(concurrency.map_err(unanswered("lambda:GetFunctionConcurrency"))?.reserved_concurrent_executions)
}

pub(crate) async fn of_the_account(aws: &SdkConfig) -> Finding {
    let Quota { all, free } = read(&Client::new(aws)).await?;
    let what = format!("the account may run {all} functions at once, and {free} of those are not reserved");
    let fix = format!(
        "ask for more, or a few slow endpoints can starve the API. A new account may have to open a support case: \
        aws service-quotas request-service-quota-increase --service-code lambda --quota-code L-B99A9384 \
        --desired-value {}",
        // Service Quotas refuses a value that is not above the default.
        (all - free).max(1) + ADVISED
    );
    match (free, all) {
        (..LEAST, _) => Err(failure(what, fix)),
        (_, ..ADVISED) => Err(warning(what, fix)),
        _ => Ok(what),
    }
}

/// The console's button "Throttle" stops a function this way.
pub(crate) async fn of_the_functions(aws: &SdkConfig, stack: &Stack) -> Finding {
    let (lambda, mut stopped) = (Client::new(aws), Vec::new());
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
