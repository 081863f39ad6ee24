//! Whether a backlog on the queues leaves the API a share of Lambda's quota. Without one the API answers 429.

use aws_config::SdkConfig;
use aws_sdk_lambda::Client;

use crate::doctor::quota;
use crate::doctor::quota::Quota;
use crate::doctor::report::{Finding, Problem, failure, unanswered};
use crate::doctor::stack::{Function, Stack};

/// How far Lambda scales a queue's trigger that has no cap.
const UNCAPPED: i32 = 1250;
/// What the API and the sweeper should be left, unless that is over a quarter of the quota.
const HEADROOM: i32 = 100;

/// The `stacks` share one quota, so their caps are added up.
pub(crate) async fn leave_room(aws: &SdkConfig, stacks: &[Stack]) -> Finding {
    let lambda = Client::new(aws);
    let mut taken = 0;
    for function in stacks.iter().flat_map(|stack| &stack.functions).filter(|one| !one.queues().is_empty()) {
        taken += most_of(&lambda, function).await?;
    }
    let Quota { free, .. } = quota::read(&lambda).await?;
    verdict(taken, free)
}

/// The most that `function` takes of the quota that is not reserved.
async fn most_of(lambda: &Client, function: &Function) -> Result<i32, Problem> {
    if quota::reserved_for(lambda, function).await?.is_some() {
        return Ok(0);
    }
    let triggers = lambda.list_event_source_mappings().function_name(&function.name).send().await;
    let triggers = triggers.map_err(unanswered("lambda:ListEventSourceMappings"))?;
    let caps = triggers.event_source_mappings().iter().map(|one| one.scaling_config()?.maximum_concurrency());
    Ok(caps.map(|cap| cap.unwrap_or(UNCAPPED)).sum())
}

fn verdict(taken: i32, free: i32) -> Finding {
    let what = format!("a backlog may take {taken} of the {free} functions that can run at once");
    let most = free - HEADROOM.min(free / 4);
    if taken <= most {
        return Ok(what);
    }
    let fix = format!(
        "set FirstAttemptConcurrency, RetryConcurrency and IngestConcurrency to at most {most} in all, \
        or have the quota raised"
    );
    Err(failure(format!("{what}, and the API would then answer 429"), fix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caps_must_leave_a_hundred_or_a_quarter_of_the_quota() {
        for (taken, free, is_ok) in [
            (555, 1000, true),
            (900, 1000, true),
            (901, 1000, false),
            (UNCAPPED + 55, 1000, false),
            (UNCAPPED + 55, 3000, true),
            (150, 200, true),
            (151, 200, false),
        ] {
            assert_eq!(verdict(taken, free).is_ok(), is_ok, "{taken} of {free}");
        }
    }
}
