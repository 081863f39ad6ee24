//! A subscription as one batch knows it. The batch's messages share this, so as not to race one another.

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

pub(crate) struct Target<'a> {
    pub cx: &'a Context,
    /// The end of the invocation.
    pub deadline: Deadline,
    pub policy: Policy,
    pub format: Format,
    pub retentions: Retentions,
    /// As read at the start of the batch, and with its account's rate limit if it has none. It is never stored.
    pub subscription: Subscription,
    /// How many the batch means to make.
    pub attempts: u64,
    pub pace: OnceCell<Result<Pace>>,
    pub confidential: OnceCell<Result<Confidential>>,
    /// When an attempt of this batch was last delivered.
    pub delivered_at: Mutex<Time>,
    /// Whether an attempt of another batch was delivered meanwhile. Only a time-out asks.
    pub others_got_through: OnceCell<Result<bool>>,
    pub committer: Committer<'a>,
}

impl<'a> Target<'a> {
    pub(crate) fn new(cx: &'a Context, account: Account, stored: Stored<Subscription>, deadline: Deadline) -> Self {
        // What comes between an attempt and its record must leave time for the record.
        let prepare_by = Deadline::after(deadline.left().saturating_sub(TIME_TO_RECORD / 2));
        Self {
            cx,
            deadline,
            policy: cx.policy(&account),
            format: stored.format_or(cx.format(&account)).clone(),
            retentions: account.retentions,
            subscription: Subscription { rate_limit: stored.rate_limit.or(account.rate_limit), ..(*stored).clone() },
            attempts: 0,
            pace: OnceCell::new(),
            confidential: OnceCell::new(),
            delivered_at: Mutex::new(Time::MIN),
            others_got_through: OnceCell::new(),
            committer: Committer::new(cx, &[stored]).preparing_by(prepare_by),
        }
    }
}
