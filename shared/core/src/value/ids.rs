//! The names of things. No id can hold `#`, which separates the parts of a table key.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::checked_text;
use crate::value::invalid::{Invalid, InvalidField};
use crate::value::time::Time;

/// How the ids begin that are made through Svix's API.
pub const APP_PREFIX: &str = "app_";
pub const ENDPOINT_PREFIX: &str = "ep_";
pub const MESSAGE_PREFIX: &str = "msg_";

const PICKED_RULE: &str = "must be 1 to 128 characters of A-Z a-z 0-9 _ - :";

fn is_picked_id(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-:".contains(&b))
}

pub(crate) const SECOND_NAME_RULE: &str = "must be 1 to 256 characters of A-Z a-z 0-9 _ - . :";

/// Dots alone could not stand in a URL's path.
pub(crate) fn is_second_name(text: &str) -> bool {
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || b"_-.:".contains(&b);
    text.len() <= 256 && text.bytes().all(is_allowed) && !["", ".", ".."].contains(&text)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

/// What may stand between the words of an event type.
pub(crate) const TYPE_SEPARATORS: [&str; 4] = ["::", ".", "/", ":"];

pub fn is_event_type(text: &str) -> bool {
    let in_word = |b: u8| b.is_ascii_alphanumeric() || b"_-".contains(&b);
    let mut words = text.split("::").flat_map(|part| part.split(['.', '/', ':']));
    text.len() <= 256 && words.all(|word| !word.is_empty() && word.bytes().all(in_word))
}

checked_text!(
    /// The operator's name for an account.
    AccountId, is_picked_id, PICKED_RULE
);
checked_text!(
    /// Unique within an account.
    EventId, is_picked_id, PICKED_RULE
);
checked_text!(
    /// Unique within an account, but free again once the subscription is deleted.
    SubscriptionId, is_picked_id, PICKED_RULE
);
checked_text!(
    /// Names a sender to the receiving side.
    SourceName, is_picked_id, PICKED_RULE
);
checked_text!(
    /// What a publisher finds an event by, such as `invoice:4711`.
    Tag, |text| text.len() <= 128 && is_second_name(text), "must be 1 to 128 characters of A-Z a-z 0-9 _ - . :"
);
checked_text!(
    /// A second name of an account, a subscription or an event. No two share one where they could not share an id.
    Alias, is_second_name, SECOND_NAME_RULE
);
checked_text!(
    /// Only Surehook makes one.
    HoldId, |text| text.strip_prefix("hld_").is_some_and(|uid| is_hex(uid, 16)), "is not a hold's id; those start with hld_"
);
checked_text!(
    EventType,
    is_event_type,
    "must be up to 256 characters, in words of A-Z a-z 0-9 _ - apart by . / or :, such as invoice.paid or orders/create"
);
checked_text!(
    /// An account's random internal id, on which all of its data hangs. New at each creation.
    Tenant, |text| is_hex(text, 24), "is not an internal account id"
);
checked_text!(
    /// A random id within a tenant. It tells a subscription from an earlier one of the same name.
    Uid, |text| is_hex(text, 16), "is not an internal id"
);
checked_text!(
    /// A unique id that sorts by time: 48 bits of milliseconds, then a 64-bit tail.
    Seq, |text| is_hex(text, 28), "is not a position in a list"
);

impl Alias {
    /// The ids that are made for its kind start with `prefix`, and must never meet an alias.
    pub fn check_unlike(&self, prefix: &str) -> Result<(), InvalidField> {
        let why = || InvalidField::new("alias", format!("must not start with {prefix}, as ids do"));
        (!self.0.starts_with(prefix)).then_some(()).ok_or_else(why)
    }
}

impl Tenant {
    pub fn from_random(bytes: [u8; 12]) -> Self {
        Self(hex::encode(bytes))
    }
}

impl Uid {
    pub(crate) fn number(&self) -> u64 {
        u64::from_str_radix(&self.0, 16).expect("checked to be hex")
    }

    pub fn from_random(bytes: [u8; 8]) -> Self {
        Self(hex::encode(bytes))
    }
}

impl Seq {
    pub(crate) fn new(time: Time, tail: u64) -> Self {
        Self(format!("{:012x}{tail:016x}", time.millis()))
    }

    pub fn first_at(time: Time) -> Self {
        Self::new(time, 0)
    }

    pub fn last_at(time: Time) -> Self {
        Self::new(time, u64::MAX)
    }

    pub fn time(&self) -> Time {
        Time::from_millis(u64::from_str_radix(&self.0[..12], 16).expect("checked to be hex"))
    }

    /// Another of the same time, for a call that makes one thing for each of several subscriptions.
    pub fn for_subscription(&self, uid: &Uid) -> Self {
        Self::new(self.time(), self.tail() ^ uid.number())
    }

    pub(crate) fn tail(&self) -> u64 {
        u64::from_str_radix(&self.0[12..], 16).expect("checked to be hex")
    }
}

impl EventId {
    pub fn generated(seq: &Seq) -> Self {
        Self(format!("evt_{seq}"))
    }

    /// The same id whenever `key` is the same, which makes a publish idempotent.
    pub fn derived(key: &[u8]) -> Self {
        Self(format!("evt_{}", hex::encode(&Sha256::digest(key)[..16])))
    }
}

impl SubscriptionId {
    pub fn generated(uid: &Uid) -> Self {
        Self(format!("wh_{uid}"))
    }
}

impl HoldId {
    pub fn generated(uid: &Uid) -> Self {
        Self(format!("hld_{uid}"))
    }

    pub fn number(&self) -> u64 {
        u64::from_str_radix(&self.0["hld_".len()..], 16).expect("checked to be hex")
    }
}

impl EventType {
    pub fn ping() -> Self {
        Self("ping".into())
    }

    pub fn webhook_disabled() -> Self {
        Self("webhook.disabled".into())
    }

    /// The name as one segment of a URL's path.
    pub fn path_segment(&self) -> String {
        self.0.replace('/', "%2F")
    }
}

/// A delivery's id is its place in the log, so the table needs no index to find it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DeliveryId {
    pub seq: Seq,
    pub subscription: Uid,
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dlv_{}{}", self.seq, self.subscription)
    }
}

impl FromStr for DeliveryId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = || {
            let (seq, uid) = text.strip_prefix("dlv_")?.split_at_checked(28)?;
            Some(Self { seq: seq.parse().ok()?, subscription: uid.parse().ok()? })
        };
        parse().ok_or_else(|| Invalid::new("is not a delivery's id; those start with dlv_"))
    }
}

impl TryFrom<String> for DeliveryId {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<DeliveryId> for String {
    fn from(id: DeliveryId) -> Self {
        id.to_string()
    }
}
