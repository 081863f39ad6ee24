//! Sends the first wake messages of a publish's rows.
//!
//! A new row has no entry in the due index, and is rescued only when its hour is counted. So wherever its message is
//! known or likely not to have been sent, the row gets an entry after all, and is rescued within minutes.

use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_core::event::Event;
use surehook_core::value::ids::DeliveryId;
use surehook_store::error::Result;
use surehook_store::repo;

use crate::deliver::commit::{Committer, RowChange};
use crate::publish::rounds::PublishCall;

/// The most rows that share a message. A sender gets ten messages at once, and makes all their attempts side by side.
const MAX_ROWS_PER_MESSAGE: usize = 3;
/// The rows of an event that is stored in more bytes than this share no message, which bounds a sender's memory.
const MAX_SHARED_EVENT_BYTES: usize = 8 * 1024;

impl PublishCall<'_> {
    /// Sends the first message of each row of `published`.
    ///
    /// With `may_share`, an event's rows share messages. A quiet account's messages would otherwise each take a sender's
    /// invocation. A busy account's fill the senders' batches anyway, and must take turns by subscription.
    pub(crate) async fn wake_rows(&self, published: &[(&Event, &[Delivery])], may_share: bool) {
        let mut groups: Vec<Vec<&Delivery>> = Vec::new();
        for (event, rows) in published {
            let is_small = event.parts.is_none() && event.data.len() <= MAX_SHARED_EVENT_BYTES;
            let (sharing, alone): (Vec<_>, Vec<_>) =
                rows.iter().partition(|row| may_share && is_small && self.is_healthy(row));
            groups.extend(sharing.chunks(MAX_ROWS_PER_MESSAGE).map(<[_]>::to_vec));
            groups.extend(alone.into_iter().map(|row| vec![row]));
        }

        let was_sent = self.cx.queues.wake_new(&groups).await;
        let unsent = groups.iter().zip(was_sent).filter(|(_, was_sent)| !was_sent).flat_map(|(rows, _)| rows);
        let unsent = Vec::from_iter(unsent.map(|row| row.id.clone()));
        if let Err(error) = self.give_entries(&unsent).await {
            tracing::warn!(account = %self.account.id, %error, "deliveries without a message wait for their hour's count");
        }
    }

    /// Whether the row's endpoint has not been failing or hanging lately.
    fn is_healthy(&self, row: &Delivery) -> bool {
        let own = self.subscriptions.iter().find(|subscription| subscription.uid == row.id.subscription_uid);
        own.is_some_and(|subscription| subscription.failing.is_none())
    }

    /// Gives an entry in the due index to each of the rows `ids` that waits without one.
    pub(crate) async fn give_entries(&self, ids: &[DeliveryId]) -> Result<()> {
        if ids.is_empty() || !self.rows_rely_on_hour {
            return Ok(());
        }
        let rows = repo::deliveries::without_entries(&self.cx.table, &self.account.tenant, ids).await?;
        let waiting = rows.iter().filter(|row| row.waiting().is_some());
        let changes = waiting.filter_map(|row| RowChange::for_step(self.cx, row, Step::Index)).collect();
        // A write that wins the race against this one gives the row an entry too.
        Committer::new(self.cx, &[]).commit(changes).await.into_iter().try_for_each(|stored| stored.map(drop))
    }
}
