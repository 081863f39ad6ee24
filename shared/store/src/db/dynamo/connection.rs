//! The SDK's client for one table, and the conversion of items to and from the SDK's types.

use std::collections::HashMap;
use std::time::Duration;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Builder;
use aws_sdk_dynamodb::config::retry::{RetryConfig, RetryPartition, TokenBucket};
use aws_sdk_dynamodb::types::AttributeValue;

use crate::db::value::Attributes;

/// More attempts than the SDK can make before any function times out. The SDK loops over this number, so it must not be
/// huge.
const MAX_ATTEMPTS: u32 = 200;

pub(crate) type SdkItem = HashMap<String, AttributeValue>;

pub(crate) struct TableClient {
    pub client: Client,
    pub table: String,
}

impl TableClient {
    pub(crate) fn new(config: Builder, table: String) -> Self {
        // DynamoDB throttles by the second, and the SDK's own four attempts are over sooner. Its quota of retries
        // would run out in a burst. So only the time-out ends a request's retries.
        let retries = RetryConfig::standard()
            .with_max_attempts(MAX_ATTEMPTS)
            .with_initial_backoff(Duration::from_millis(50))
            .with_max_backoff(Duration::from_secs(1));
        let no_quota = RetryPartition::custom("table").token_bucket(TokenBucket::unlimited()).build();
        Self { client: Client::from_conf(config.retry_config(retries).retry_partition(no_quota).build()), table }
    }
}

pub(crate) fn to_sdk(item: &Attributes) -> SdkItem {
    item.iter().map(|(name, value)| (name.clone(), value.clone().into())).collect()
}

pub(crate) fn from_sdk(item: SdkItem) -> Attributes {
    item.into_iter().map(|(name, value)| (name, value.into())).collect()
}
