//! Checks that an alarm would reach someone.

use aws_config::SdkConfig;
use aws_sdk_cloudwatch::types::MetricAlarm;
use aws_sdk_sns::types::Subscription;

use crate::doctor::report::{CheckProblem, CheckResult, aws_failure, failure};
use crate::doctor::stack::{DEPLOY_AGAIN, Stack};

/// Checks that the stack's alarms are not muted, and that their topic has a confirmed subscriber.
pub(crate) async fn check_alarms(aws: &SdkConfig, stack: &Stack) -> CheckResult {
    let pages = aws_sdk_cloudwatch::Client::new(aws).describe_alarms().into_paginator().send().try_collect().await;
    let pages = pages.map_err(aws_failure("cloudwatch:DescribeAlarms"))?;
    let all_alarms: Vec<MetricAlarm> =
        pages.into_iter().flat_map(|page| page.metric_alarms.unwrap_or_default()).collect();

    // All of a stack's alarms notify one topic. The alarms on the stack's own metrics show which topic that is.
    let is_on_own_metric = |alarm: &&MetricAlarm| {
        alarm.namespace() == Some("Surehook")
            && alarm.dimensions().iter().any(|dimension| dimension.value() == Some(&stack.name))
    };
    let mut actions = all_alarms.iter().filter(is_on_own_metric).flat_map(MetricAlarm::alarm_actions);
    let Some(topic) = actions.find(|arn| arn.contains(":sns:")) else {
        return Err(failure(format!("{} has no alarm that tells a topic", stack.name), DEPLOY_AGAIN));
    };
    let alarms: Vec<&MetricAlarm> = all_alarms.iter().filter(|alarm| alarm.alarm_actions().contains(topic)).collect();

    let muted = alarms.iter().filter(|alarm| alarm.actions_enabled() == Some(false));
    let muted = muted.filter_map(|alarm| alarm.alarm_name()).collect::<Vec<_>>().join(" ");
    if !muted.is_empty() {
        let fix = format!("aws cloudwatch enable-alarm-actions --alarm-names {muted}");
        return Err(failure(format!("these alarms are muted: {muted}"), fix));
    }

    let request = aws_sdk_sns::Client::new(aws).list_subscriptions_by_topic().topic_arn(topic);
    let subscribers = request.into_paginator().items().send().try_collect().await;
    let subscribers = subscribers.map_err(aws_failure("sns:ListSubscriptionsByTopic"))?;
    Ok(format!("{} alarms go by {}", alarms.len(), protocols_of(&subscribers, topic)?.join(", ")))
}

/// The protocols of the topic's confirmed subscribers, or a problem if there is none. Their addresses are left out,
/// since a pager's address is a credential.
fn protocols_of(subscribers: &[Subscription], topic: &str) -> Result<Vec<String>, CheckProblem> {
    let with_arn_prefix = |prefix: &'static str| {
        subscribers
            .iter()
            .filter(move |subscriber| subscriber.subscription_arn().is_some_and(|arn| arn.starts_with(prefix)))
    };
    let protocols: Vec<String> = with_arn_prefix("arn:").filter_map(|subscriber| subscriber.protocol.clone()).collect();
    if !protocols.is_empty() {
        return Ok(protocols);
    }

    let subscribe = format!("aws sns subscribe --topic-arn {topic} --protocol email --notification-endpoint ADDRESS");
    Err(match with_arn_prefix("Pending").next() {
        Some(_) => failure(
            "nobody hears the alarms, since the subscription to them is not confirmed",
            format!("follow the link that SNS sent, or have it sent again: {subscribe}"),
        ),
        None => failure("nobody hears the alarms", format!("subscribe your pager to the topic, or run {subscribe}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The emulator lists an unconfirmed subscriber as confirmed, so `tests/deploy` cannot show this.
    #[test]
    fn only_a_confirmed_subscriber_hears() {
        let subscribers = [("email", "PendingConfirmation"), ("sms", "Deleted"), ("https", "arn:aws:sns:r:1:t:id")]
            .map(|(protocol, arn)| Subscription::builder().protocol(protocol).subscription_arn(arn).build());
        let heard = |some| protocols_of(some, "topic").map_err(|problem| problem.what);
        assert_eq!(heard(&subscribers), Ok(vec!["https".to_owned()]));
        assert!(heard(&subscribers[..2]).unwrap_err().ends_with("is not confirmed"));
        assert_eq!(heard(&subscribers[1..2]), Err("nobody hears the alarms".to_owned()));
    }
}
