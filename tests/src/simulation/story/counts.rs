//! Once all is settled, the counts must equal what the ledger and the endpoints saw.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use surehook_core::counts::hour::Hour;

use crate::simulation::story::subscribers::Subscriber;
use crate::simulation::story::{LEAVING, Story};
use crate::simulation::watch::made::MadeRow;
use crate::{Client, Value, text};

const SINCE: &str = "since=2029-12-31";

/// What the deliveries, the delivered ones and the attempts of `rows` may come to. Each is nearly always one number.
fn bounds<'r>(rows: impl IntoIterator<Item = &'r MadeRow>) -> [RangeInclusive<u64>; 3] {
    let (mut least, mut most) = ([0; 3], [0; 3]);
    for row in rows {
        let seen = [1, row.is_delivered.into(), row.attempts];
        let unseen = if row.may_lack_an_attempt { [0, 1, 1] } else { [0; 3] };
        for index in 0..3 {
            least[index] += if row.may_be_uncounted { 0 } else { seen[index] };
            most[index] += seen[index] + unseen[index];
        }
    }
    [0, 1, 2].map(|index| least[index]..=most[index])
}

fn number(value: &Value, name: &str) -> u64 {
    value[name].as_u64().unwrap_or(0)
}

impl Story {
    pub(super) async fn judge_counts(&self) {
        let stack = &self.stack;
        stack.heading("the counts are read");
        self.judge_series(stack, &format!("/v1/admin/metrics?{SINCE}"), |hour| hour, |_| true).await;
        for subscriber in self.subscribers.iter().filter(|subscriber| subscriber.account != LEAVING) {
            let Subscriber { account, hook, .. } = subscriber;
            let by_day = format!("/v1/metrics?{SINCE}&step=day");
            self.judge_series(&hook.api, &by_day, Hour::first_of_day, |row| row.account == *account).await;

            let is_its_own = |row: &MadeRow| row.account == *account && row.subscription == hook.id;
            let by_hour = format!("/v1/metrics?{SINCE}&webhook={}", hook.id);
            let attempts = self.judge_series(&hook.api, &by_hour, |hour| hour, is_its_own).await;
            self.judge_attempts(subscriber, attempts);
        }
        self.judge_usage().await;
    }

    /// Checks the series at `path` against the rows that it `covers`, and returns its attempts. `point_of` gives the
    /// point that an hour belongs to.
    async fn judge_series(
        &self,
        api: &Client,
        path: &str,
        point_of: fn(Hour) -> Hour,
        covers: impl Fn(&MadeRow) -> bool,
    ) -> u64 {
        let reply = api.get(path).await;
        // A deleted subscription that has no counts is unknown.
        assert!([200, 404].contains(&reply.status), "{path}: {}", reply.text);
        let points = reply.json["data"].as_array().map_or(&[][..], Vec::as_slice);
        let points =
            BTreeMap::from_iter(points.iter().map(|point| (Hour::of(text(&point["at"]).parse().unwrap()), point)));

        let state = self.stack.cloud.state();
        let mut rows = BTreeMap::from_iter(points.keys().map(|at| (*at, Vec::new())));
        for row in state.ledger.made.rows.iter().filter(|row| covers(row)) {
            rows.entry(point_of(row.hour)).or_default().push(row);
        }
        for (at, rows) in rows {
            let point = points.get(&at).copied().unwrap_or(&Value::Null);
            let (bounds, names) = (bounds(rows), ["deliveries", "delivered", "attempts"]);
            let is_right = bounds.iter().zip(names).all(|(bounds, name)| bounds.contains(&number(point, name)));
            assert!(
                is_right && number(point, "pending") == 0,
                "{path} counts {point} at {}, not {bounds:?}",
                at.start()
            );
        }
        points.values().map(|point| number(point, "attempts")).sum()
    }

    /// An endpoint gets a request for each attempt that is counted, and only a fault can make it get more.
    fn judge_attempts(&self, subscriber: &Subscriber, attempts: u64) {
        let (mix, requests) = (&self.stack.cloud.mix, subscriber.hook.count() as u64);
        let is_exact = mix.is_calm && !mix.features.upgrade;
        let Subscriber { account, hook, .. } = subscriber;
        assert!(
            attempts == requests || (attempts < requests && !is_exact),
            "{account}/{} got {requests} requests, and {attempts} attempts are counted",
            hook.id
        );
    }

    async fn judge_usage(&self) {
        let listed = self.stack.list(&format!("/v1/admin/usage?{SINCE}&limit=3")).await;
        let state = self.stack.cloud.state();
        let made = &state.ledger.made;
        let mut events = BTreeMap::from_iter(listed.iter().map(|usage| (text(&usage["account"]), 0..=0)));
        for event in made.events.values() {
            let account = state.ledger.account_of(&event.tenant);
            let may_be_uncounted = event.may_be_uncounted || (event.is_from_before_the_gate && account == LEAVING);
            let bounds = events.entry(account).or_insert(0..=0);
            *bounds = bounds.start() + u64::from(!may_be_uncounted)..=bounds.end() + 1;
        }

        for (account, events) in events {
            let usage = listed.iter().find(|usage| usage["account"] == account).unwrap_or(&Value::Null);
            let [deliveries, _, attempts] = bounds(made.rows.iter().filter(|row| row.account == account));
            let expected = [("events", events), ("deliveries", deliveries), ("attempts", attempts)];
            let is_right = expected.iter().all(|(name, bounds)| bounds.contains(&number(usage, name)));
            assert!(is_right, "the usage of {account} is {usage}, not {expected:?}");
        }
    }
}
