//! Notices for the operator that are stored as items of their own.
//!
//! Most notices wait in the outbox of the item that they are about. When such an item is removed, its notices are
//! *detached* first, so that the sweeper can still flush them.

use serde::{Deserialize, Serialize};
use surehook_core::operator::notice::OperatorNotice;
use surehook_core::timing::MAX_WAIT;
use surehook_core::value::ids::Uid;
use surehook_core::value::time::Time;

use crate::db::value::{Attributes, Key};
use crate::error::Result;
use crate::fresh;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::shard::Shard;
use crate::table::write::overwrite;

/// The attribute that holds an item's outbox.
pub(crate) const ATTRIBUTE: &str = "untold";
/// The sort key of every item of detached notices.
pub(crate) const SORT_KEY: &str = "untold";
const NOTICES_PER_ITEM: usize = 60;

/// Notices that wait in no other item's outbox.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DetachedNotices {
    id: Uid,
    /// Never empty.
    pub notices: Vec<OperatorNotice>,
}

impl DetachedNotices {
    pub(crate) fn new(notices: Vec<OperatorNotice>) -> Self {
        Self { id: fresh::uid(), notices }
    }
}

impl Item for DetachedNotices {
    fn key(&self) -> Key {
        Key { pk: format!("U#{}", self.id), sk: SORT_KEY.into() }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::of_notice(self.id.as_str()), self.notices.first()?.id.time()))
    }

    fn expires(&self) -> Option<Time> {
        self.notices.last().map(expiry)
    }
}

/// Returns when `notice` expires. Without an expiry, a notice would be stored for good if the notice account were taken
/// out of the settings.
pub(crate) fn expiry(notice: &OperatorNotice) -> Time {
    notice.id.time() + MAX_WAIT
}

/// Returns the notices in the outbox of an item of any kind, without decoding the rest of the item.
pub(crate) fn outbox_in(item: &Attributes) -> Vec<OperatorNotice> {
    item.get(ATTRIBUTE).and_then(|notices| serde_dynamo::from_attribute_value(notices.clone()).ok()).unwrap_or_default()
}

/// Stores `notices` as detached notices.
pub async fn store(table: &Table, notices: Vec<OperatorNotice>) -> Result<()> {
    for chunk in notices.chunks(NOTICES_PER_ITEM) {
        table.put(&DetachedNotices::new(chunk.to_vec())).await?;
    }
    Ok(())
}

/// Like [`Table::replace`], but also stores `notice` as a detached notice. With a notice the write is a transaction,
/// which costs too much for the delivery path.
pub async fn replace_and_notify<T: Item>(
    table: &Table,
    old: &Stored<T>,
    new: &T,
    notice: Option<OperatorNotice>,
) -> Result<Option<Stored<T>>> {
    let notices = notice.map(|notice| overwrite(&DetachedNotices::new(vec![notice]))).transpose()?;
    table.replace_with(old, new, notices).await
}
