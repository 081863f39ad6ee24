//! `surehook doctor`. The *trial* sends a webhook through the API, and the *checks* read a stack's setup in AWS.
//!
//! With `--stack`, [`stack`] finds the functions and the checks run first. The [`trial`] follows, unless every stack
//! that was found is of the receiving side, or none was found. Each result goes to the [`report`], which prints it at
//! once, with a fix if it is a problem.

mod alarms;
mod callers;
mod caps;
mod mail;
mod quota;
mod report;
mod stack;
mod trial;

use std::time::Duration;

use anyhow::Result;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use reqwest::Url;

use crate::client::ConnectionFlags;
use crate::doctor::report::DoctorReport;
use crate::doctor::stack::Stack;
use crate::moment::duration;

/// How long one call may take, to the API or to AWS. The API's function itself has 20 seconds.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the trial's two attempts go. It must answer 2xx. By default, the API's own /healthz
    #[arg(long, value_name = "URL")]
    endpoint: Option<Url>,
    /// How long to wait for a sweep. An attempt has as long, up to 90 seconds
    #[arg(long, value_name = "TIME", default_value = "3m", value_parser = duration)]
    wait: Duration,
    /// A CloudFormation stack, or a Terraform module's name. Give it twice for both sides
    #[arg(long = "stack", value_name = "NAME")]
    stacks: Vec<String>,
    /// The stack's region, if not that of AWS_REGION or the profile
    #[arg(long, requires = "stacks")]
    region: Option<String>,
    /// The AWS profile, if not that of AWS_PROFILE
    #[arg(long, requires = "stacks")]
    profile: Option<String>,
}

pub(crate) async fn run(args: Args, connection: &ConnectionFlags) -> Result<()> {
    let report = DoctorReport::new(connection.output, aws_command_for(&args));
    let mut sending_stacks = Vec::new();
    if !args.stacks.is_empty() {
        let aws = aws_config_for(&args).await;
        for name in &args.stacks {
            match Stack::find(&aws, name).await {
                Ok(stack) => {
                    check_stack(&aws, &stack, &report).await;
                    if stack.is_sending() {
                        sending_stacks.push(stack);
                    }
                }
                Err(problem) => report.add("stack", Err(problem)),
            }
        }
        if !sending_stacks.is_empty() {
            report.add("caps", caps::check_headroom(&aws, &sending_stacks).await);
        }
    }

    if args.stacks.is_empty() || !sending_stacks.is_empty() {
        let api = connection.open()?.for_operator().with_timeout(TIMEOUT);
        for stack in &sending_stacks {
            report.add("address", stack.check_address(&api.url));
        }
        trial::run(&api, args.endpoint, args.wait, &report).await?;
    }
    report.verdict()
}

/// How a call of the AWS CLI begins that uses the same region and profile as the checks.
fn aws_command_for(args: &Args) -> String {
    let flag = |name: &str, value: &Option<String>| {
        value.as_ref().map(|value| format!("--{name} {value} ")).unwrap_or_default()
    };
    format!("aws {}{}", flag("region", &args.region), flag("profile", &args.profile))
}

async fn aws_config_for(args: &Args) -> SdkConfig {
    let timeouts = TimeoutConfig::builder().operation_timeout(TIMEOUT).build();
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).timeout_config(timeouts);
    if let Some(region) = &args.region {
        loader = loader.region(Region::new(region.clone()));
    }
    if let Some(profile) = &args.profile {
        loader = loader.profile_name(profile);
    }
    loader.load().await
}

/// Runs every check that concerns a single stack.
async fn check_stack(aws: &SdkConfig, stack: &Stack, report: &DoctorReport) {
    report.add("stack", stack.check_complete());
    report.add("Lambda's quota", quota::check_account_quota(aws).await);
    report.add("concurrency", quota::check_not_throttled(aws, stack).await);
    for function in &stack.functions {
        for queue in function.queues() {
            report.add("trigger", callers::check_trigger(aws, function, queue).await);
        }
        if function.role.is_scheduled() {
            report.add("schedule", callers::check_schedule(aws, function).await);
        }
    }
    if stack.is_sending() {
        report.add("SES identity", mail::check_identity(aws, stack.mail_from()).await);
        if stack.mail_from().is_some() {
            report.add("SES sandbox", mail::check_sandbox(aws).await);
        }
    }
    report.add("alarms", alarms::check_alarms(aws, stack).await);
}
