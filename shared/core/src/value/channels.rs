//! Channels, which split an account's events among its subscriptions whatever their types.

use serde::{Deserialize, Serialize};

use crate::checked_text;
use crate::value::ids::{SECOND_NAME_RULE, is_second_name};
use crate::value::invalid::Invalid;
use crate::value::stored::Unchecked;

const MAX_CHANNELS: usize = 10;

checked_text!(Channel, is_second_name, SECOND_NAME_RULE);

/// The channels of an event or a subscription, without duplicates. An empty list is refused as input, since it could
/// mean either all channels or none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Channel>")]
pub struct Channels(Vec<Channel>);

impl TryFrom<Vec<Channel>> for Channels {
    type Error = Invalid;

    fn try_from(listed: Vec<Channel>) -> Result<Self, Invalid> {
        Invalid::unless((1..=MAX_CHANNELS).contains(&listed.len()), "must list 1 to 10 channels, or be null")?;

        let mut distinct = Vec::new();
        for channel in listed {
            if !distinct.contains(&channel) {
                distinct.push(channel);
            }
        }
        Ok(Self(distinct))
    }
}

impl Unchecked for Channels {
    type Raw = Vec<String>;

    fn unchecked(raw: Self::Raw) -> Self {
        Self(Vec::unchecked(raw))
    }
}

impl Channels {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_slice(&self) -> &[Channel] {
        &self.0
    }

    /// Whether a subscription with these channels gets an event with `event_channels`. A subscription without channels
    /// gets every event.
    pub(crate) fn accept(&self, event_channels: &Self) -> bool {
        self.is_empty() || self.0.iter().any(|channel| event_channels.0.contains(channel))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscription_with_channels_needs_one_in_common_and_one_without_takes_all() {
        let of = |names: &str| Channels::unchecked(names.split_whitespace().map(Into::into).collect());
        let cases = [("", ""), ("", "a"), ("a b", "b c"), ("a", ""), ("a", "b")];
        assert_eq!(cases.map(|(own, events)| of(own).accept(&of(events))), [true, true, true, false, false]);
    }
}
