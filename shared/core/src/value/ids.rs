//! The ids and names of things. No id can hold `#`, which separates the parts of a table key.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::checked_text;
use crate::value::invalid::{Invalid, InvalidField};
use crate::value::time::Time;

/// How an account's id begins if it was made through Svix's API.
pub const APP_PREFIX: &str = "app_";
/// How a subscription's id begins if it was made through Svix's API.
pub const ENDPOINT_PREFIX: &str = "ep_";
/// How an event's id begins if it was made through Svix's API.
pub const MESSAGE_PREFIX: &str = "msg_";

/// How many of a seq's hex digits hold its time. The other 16 hold its tail.
const SEQ_TIME_DIGITS: usize = 12;
const SEQ_DIGITS: usize = SEQ_TIME_DIGITS + 16;

const CHOSEN_ID_RULE: &str = "must be 1 to 128 characters of A-Z a-z 0-9 _ - :";

/// Whether `text` has the form of an id that a user may choose.
fn is_chosen_id(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-:".contains(&b))
}

pub(crate) const SECOND_NAME_RULE: &str = "must be 1 to 256 characters of A-Z a-z 0-9 _ - . :";

/// Whether `text` has the form of an alias, a channel or a like name. `.` and `..` are refused, since they cannot be a
/// segment of a URL's path.
pub(crate) fn is_second_name(text: &str) -> bool {
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || b"_-.:".contains(&b);
    text.len() <= 256 && text.bytes().all(is_allowed) && !["", ".", ".."].contains(&text)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

/// The separators between the words of an event type.
pub(crate) const TYPE_SEPARATORS: [&str; 4] = ["::", ".", "/", ":"];

pub fn is_event_type(text: &str) -> bool {
    let in_word = |b: u8| b.is_ascii_alphanumeric() || b"_-".contains(&b);
    let mut words = text.split("::").flat_map(|part| part.split(['.', '/', ':']));
    text.len() <= 256 && words.all(|word| !word.is_empty() && word.bytes().all(in_word))
}

checked_text!(
    /// The operator's name for an account.
    AccountId, is_chosen_id, CHOSEN_ID_RULE
);
checked_text!(
    /// An event's id, which is unique within an account.
    EventId, is_chosen_id, CHOSEN_ID_RULE
);
checked_text!(
    /// A subscription's id, which is unique within an account, but free again once the subscription is deleted.
    SubscriptionId, is_chosen_id, CHOSEN_ID_RULE
);
checked_text!(
    /// The name of an upstream sender, whose webhooks Surehook receives.
    SourceName, is_chosen_id, CHOSEN_ID_RULE
);
checked_text!(
    /// A label by which a publisher finds an event, such as `invoice:4711`.
    Tag, |text| text.len() <= 128 && is_second_name(text), "must be 1 to 128 characters of A-Z a-z 0-9 _ - . :"
);
checked_text!(
    /// A second name of an account, a subscription or an event. An alias is unique wherever the id has to be.
    Alias, is_second_name, SECOND_NAME_RULE
);
checked_text!(
    /// A hold's id, which Surehook always generates.
    HoldId, |text| text.strip_prefix("hld_").is_some_and(|uid| is_hex(uid, 16)), "is not a hold's id; those start with hld_"
);
checked_text!(
    EventType,
    is_event_type,
    "must be up to 256 characters, in words of A-Z a-z 0-9 _ - apart by . / or :, such as invoice.paid or orders/create"
);
checked_text!(
    /// An account's random internal id, under which all of its data is stored. An account that is created again gets a
    /// new tenant.
    Tenant, |text| is_hex(text, 24), "is not an internal account id"
);
checked_text!(
    /// A random id within a tenant. A subscription's uid tells it from an earlier subscription with the same id.
    Uid, |text| is_hex(text, 16), "is not an internal id"
);
checked_text!(
    /// A unique id that sorts by time: 48 bits of milliseconds, then a 64-bit tail.
    Seq, |text| is_hex(text, SEQ_DIGITS), "is not a position in a list"
);

impl Alias {
    /// Refuses an alias that starts with `prefix`. Generated ids start with that prefix, and must never collide with an
    /// alias.
    pub fn refuse_prefix(&self, prefix: &str) -> Result<(), InvalidField> {
        if self.0.starts_with(prefix) {
            return Err(InvalidField::new("alias", format!("must not start with {prefix}, as ids do")));
        }
        Ok(())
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
        Self(format!("{:0SEQ_TIME_DIGITS$x}{tail:016x}", time.millis()))
    }

    /// The lowest seq of the millisecond `time`.
    pub fn first_at(time: Time) -> Self {
        Self::new(time, 0)
    }

    /// The highest seq of the millisecond `time`.
    pub fn last_at(time: Time) -> Self {
        Self::new(time, u64::MAX)
    }

    pub fn time(&self) -> Time {
        Time::from_millis(u64::from_str_radix(&self.0[..SEQ_TIME_DIGITS], 16).expect("checked to be hex"))
    }

    /// A seq with the same time and a tail that depends on `uid`, for a call that makes one thing for each of several
    /// subscriptions.
    pub fn for_subscription(&self, uid: &Uid) -> Self {
        Self::new(self.time(), self.tail() ^ uid.number())
    }

    pub(crate) fn tail(&self) -> u64 {
        u64::from_str_radix(&self.0[SEQ_TIME_DIGITS..], 16).expect("checked to be hex")
    }
}

impl EventId {
    pub fn generated(seq: &Seq) -> Self {
        Self(format!("evt_{seq}"))
    }

    /// An id that depends only on `key`, which makes a publish idempotent.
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

    /// The random part of the id, as a number.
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

/// A delivery's id. It is also the row's position in the log, so the table needs no index to find the row.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DeliveryId {
    pub seq: Seq,
    pub subscription_uid: Uid,
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dlv_{}{}", self.seq, self.subscription_uid)
    }
}

impl FromStr for DeliveryId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = || {
            let (seq, uid) = text.strip_prefix("dlv_")?.split_at_checked(SEQ_DIGITS)?;
            Some(Self { seq: seq.parse().ok()?, subscription_uid: uid.parse().ok()? })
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
