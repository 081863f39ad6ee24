//! Channels, which split an account's events among its subscriptions whatever their types.

use serde::{Deserialize, Serialize};

use crate::checked_text;
use crate::value::ids::{SECOND_NAME_RULE, is_second_name};
use crate::value::invalid::Invalid;
use crate::value::stored::Unchecked;

checked_text!(Channel, is_second_name, SECOND_NAME_RULE);

/// As input it is never empty, since that could mean all or none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Channel>")]
pub struct Channels(Vec<Channel>);

impl TryFrom<Vec<Channel>> for Channels {
    type Error = Invalid;
    fn try_from(all: Vec<Channel>) -> Result<Self, Invalid> {
        Invalid::unless((1..=10).contains(&all.len()), "must list 1 to 10 channels, or be null")?;
        let is_first = |(index, one): &(usize, &Channel)| !all[..*index].contains(one);
        Ok(Self(all.iter().enumerate().filter(is_first).map(|(_, one)| one.clone()).collect()))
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

    /// Whether a subscription with these gets an event with `those`.
    pub(crate) fn take_in(&self, those: &Self) -> bool {
        self.is_empty() || self.0.iter().any(|own| those.0.contains(own))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscription_with_channels_needs_one_in_common_and_one_without_takes_all() {
        let of = |names: &str| Channels::unchecked(names.split_whitespace().map(Into::into).collect());
        let cases = [("", ""), ("", "a"), ("a b", "b c"), ("a", ""), ("a", "b")];
        assert_eq!(cases.map(|(own, events)| of(own).take_in(&of(events))), [true, true, true, false, false]);
    }
}
