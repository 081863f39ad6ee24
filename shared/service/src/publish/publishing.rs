//! A publish from start to end.

use std::collections::HashSet;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::event::Event;
use surehook_core::ids::{EventId, Uid};
use surehook_store::{Result, fresh, payload};

use super::draft::{Audience, Draft, Extras, Published, Tagged};
use super::storing::{Publication, Publisher};
use crate::Services;

/// Events that are stored together. A call that runs out of time has still completed its earlier groups.
const GROUP: usize = 25;

impl Services {
    /// Publishes `drafts` for one account, with a result for each, in order.
    pub async fn publish(&self, account: &Account, drafts: &[Draft<'_>]) -> Result<Vec<Result<Published>>> {
        let untagged: Vec<_> =
            drafts.iter().map(|draft| Tagged { draft: draft.clone(), extras: Extras::default() }).collect();
        self.publish_tagged(account, &untagged).await
    }

    pub async fn publish_tagged(&self, account: &Account, drafts: &[Tagged<'_>]) -> Result<Vec<Result<Published>>> {
        Ok(self.publish_drafts(account, drafts).await?.into_iter().map(|(_, result)| result).collect())
    }

    /// With each result comes the event as this call made it. That is the stored one, unless it is a duplicate.
    pub(crate) async fn publish_drafts(
        &self,
        account: &Account,
        drafts: &[Tagged<'_>],
    ) -> Result<Vec<(Event, Result<Published>)>> {
        let subscriptions = self.table.subscriptions(&account.tenant).await?;
        let publisher = Publisher { services: self, account, policy: self.policy(account), subscriptions };
        self.note_retention(account, &publisher.policy).await?;
        let mut publications: Vec<_> = drafts.iter().map(|draft| publisher.prepare(draft)).collect::<Result<_>>()?;
        publisher.arm_trims(&publications).await?;

        // Of two with one id, the earlier must be the one that counts.
        let mut seen = HashSet::new();
        let (mut firsts, mut repeats): (Vec<_>, Vec<_>) =
            publications.iter_mut().partition(|one| seen.insert(one.event.id.clone()));
        for group in firsts.chunks_mut(GROUP).chain(repeats.chunks_mut(GROUP)) {
            publisher.store(group).await;
        }

        let results: Vec<_> = publications.into_iter().map(Publication::into_result).collect();
        let mut to_wake = Vec::new();
        for (_, result) in &results {
            if let Ok(Published::Accepted { duplicate, rows, .. }) = result {
                self.metrics.count(if *duplicate { "Duplicates" } else { "Published" }, 1);
                to_wake.extend(rows.iter().map(|row| (row, 0)));
            }
        }
        self.wake_each(&to_wake).await;
        Ok(results)
    }

    pub async fn publish_one(&self, account: &Account, draft: Draft<'_>) -> Result<Published> {
        self.publish(account, &[draft]).await?.pop().expect("a result for each draft")
    }
}

impl Publisher<'_> {
    fn prepare<'d>(&self, Tagged { draft, extras }: &Tagged<'d>) -> Result<Publication<'d>> {
        let (now, Extras { tags, content_type, channels, alias, retention }) = (self.services.now(), extras.clone());
        let seq = fresh::seq(now);
        let event = Event {
            tenant: self.account.tenant.clone(),
            id: draft.id.clone().unwrap_or_else(|| EventId::generated(&seq)),
            seq,
            kind: draft.kind.clone(),
            data: payload::compress(draft.data)?,
            content_type: content_type.cloned(),
            targets: draft.targets(&channels, &self.subscriptions, self.services.format(self.account)),
            tags: tags.to_vec(),
            channels,
            alias,
            recall: None,
            ping: matches!(draft.audience, Audience::Ping(_) | Audience::Test(_)),
            test: matches!(draft.audience, Audience::Test(_)),
            refed: None,
            until: now + retention.unwrap_or(self.policy.retention()),
        };
        Ok(Publication::new(event, draft.data))
    }

    async fn arm_trims(&self, publications: &[Publication<'_>]) -> Result<()> {
        let gets_a_row = |uid: &Uid| publications.iter().any(|one| one.event.first_delivery(uid).is_some());
        let targets = self.subscriptions.iter().filter(|subscription| gets_a_row(&subscription.uid));
        try_join_all(targets.map(|subscription| self.services.arm_trim(subscription, &self.policy))).await.map(drop)
    }
}
