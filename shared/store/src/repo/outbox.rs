//! Notices for the operator that have no item to wait on. Most wait on the item that they tell of, as its
//! `untold`. Whoever removes such an item sets them aside first.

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

pub(crate) const SORT_KEY: &str = "untold";
const NOTICES_AN_ITEM: usize = 60;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DetachedNotices {
    id: Uid,
    /// Never none.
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

/// So that none is stored for good if the notice account is taken out of the settings.
pub(crate) fn expiry(notice: &OperatorNotice) -> Time {
    notice.id.time() + MAX_WAIT
}

/// Those of an item of any kind, without reading the rest of it.
pub(crate) fn outbox_in(item: &Attributes) -> Vec<OperatorNotice> {
    item.get("untold").and_then(|notices| serde_dynamo::from_attribute_value(notices.clone()).ok()).unwrap_or_default()
}

pub async fn store(table: &Table, notices: Vec<OperatorNotice>) -> Result<()> {
    for some in notices.chunks(NOTICES_AN_ITEM) {
        table.put(&DetachedNotices::new(some.to_vec())).await?;
    }
    Ok(())
}

/// [`replace`], with `notice` set aside in the same write. It is not for the delivery path.
pub async fn replace_and_notify<T: Item>(
    table: &Table,
    old: &Stored<T>,
    new: &T,
    notice: Option<OperatorNotice>,
) -> Result<Option<Stored<T>>> {
    let notices = notice.map(|notice| overwrite(&DetachedNotices::new(vec![notice]))).transpose()?;
    table.replace_with(old, new, notices).await
}
