//! A subscription as one batch of wake messages knows it.

use std::sync::Mutex;

use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::account::retention::Retentions;
use surehook_core::render::format::Format;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::confidential::Confidential;
use surehook_core::subscription::pacing::Pace;
use surehook_core::timing::TIME_TO_RECORD;
use surehook_core::value::time::Time;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;
use tokio::sync::OnceCell;

use crate::context::Context;
use crate::deliver::commit::Committer;

/// What a batch's messages for one subscription share, so that they neither repeat work nor race one another.
pub(crate) struct BatchSubscription<'a> {
    pub cx: &'a Context,
    /// The end of the invocation.
    pub deadline: Deadline,
    pub policy: Policy,
    /// The payload format: the subscription's own, or else the one that it inherits.
    pub format: Format,
    pub retentions: Retentions,
    /// The subscription as read at the start of the batch, with its account's rate limit if it has none of its own.
    /// This copy is never stored.
    pub subscription: Subscription,
    /// How many attempts the batch means to make for the subscription.
    pub planned_attempts: u64,
    /// The rate limit's answer for those attempts, once one of them has asked.
    pub pace: OnceCell<Result<Pace>>,
    /// The subscription's decrypted secrets, once an attempt has needed them.
    pub confidential: OnceCell<Result<Confidential>>,
    /// When an attempt of this batch was last delivered.
    pub last_delivered_at: Mutex<Time>,
    /// Whether an attempt of another batch was delivered meanwhile. It is read only after a time-out.
    pub others_got_through: OnceCell<Result<bool>>,
    pub committer: Committer<'a>,
}

impl<'a> BatchSubscription<'a> {
    pub(crate) fn new(cx: &'a Context, account: Account, stored: Stored<Subscription>, deadline: Deadline) -> Self {
        // The writes between an attempt and the write of its row must leave time for the row.
        let prepare_by = Deadline::after(deadline.left().saturating_sub(TIME_TO_RECORD / 2));
        Self {
            cx,
            deadline,
            policy: cx.policy(&account),
            format: stored.format_or(cx.payload_format(&account)).clone(),
            retentions: account.retentions,
            subscription: Subscription { rate_limit: stored.rate_limit.or(account.rate_limit), ..(*stored).clone() },
            planned_attempts: 0,
            pace: OnceCell::new(),
            confidential: OnceCell::new(),
            last_delivered_at: Mutex::new(Time::MIN),
            others_got_through: OnceCell::new(),
            committer: Committer::new(cx, &[stored]).preparing_by(prepare_by),
        }
    }
}
