//! `surehook doctor`. The *trial* sends a webhook through the API, and the *checks* read a stack's setup in AWS.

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

use crate::client::Connection;
use crate::doctor::report::Report;
use crate::doctor::stack::Stack;
use crate::moment::duration;

/// For one call, to the API or to AWS. The API's function has 20 seconds.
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

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let (report, mut sending) = (Report::new(connection.output, aws_command_for(&args)), Vec::new());
    if !args.stacks.is_empty() {
        let aws = aws_config_for(&args).await;
        for name in &args.stacks {
            match Stack::find(&aws, name).await {
                Ok(stack) => {
                    check(&aws, &stack, &report).await;
                    sending.extend(stack.is_sending().then_some(stack));
                }
                Err(problem) => report.add("stack", Err(problem)),
            }
        }
        if !sending.is_empty() {
            report.add("caps", caps::leave_room(&aws, &sending).await);
        }
    }
    if args.stacks.is_empty() || !sending.is_empty() {
        let api = connection.open()?.for_operator().with_timeout(TIMEOUT);
        for stack in &sending {
            report.add("address", stack.is_at(&api.url));
        }
        trial::run(&api, args.endpoint, args.wait, &report).await?;
    }
    report.verdict()
}

fn aws_command_for(args: &Args) -> String {
    let flag =
        |name: &str, value: &Option<String>| value.as_ref().map(|it| format!("--{name} {it} ")).unwrap_or_default();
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

async fn check(aws: &SdkConfig, stack: &Stack, report: &Report) {
    report.add("stack", stack.is_whole());
    report.add("Lambda's quota", quota::of_the_account(aws).await);
    report.add("concurrency", quota::of_the_functions(aws, stack).await);
    for function in &stack.functions {
        for queue in function.queues() {
            report.add("trigger", callers::trigger(aws, function, queue).await);
        }
        if function.role.is_scheduled() {
            report.add("schedule", callers::schedule(aws, function).await);
        }
    }
    if stack.is_sending() {
        report.add("SES identity", mail::identity(aws, stack.mail_from()).await);
        if stack.mail_from().is_some() {
            report.add("SES sandbox", mail::sandbox(aws).await);
        }
    }
    report.add("alarms", alarms::are_heard(aws, stack).await);
}
