//! The attempts that have been taken off their row. They lie in its partition, outside the range of rows.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::delivery::archive::AttemptArchive;
use surehook_core::delivery::attempt::Attempt;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::{Error, Result};
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;
use crate::{cipher, payload};

/// It holds its own key, and nothing else of its row, so that an answer of a kilobyte fits one write unit.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ArchiveItem {
    pk: String,
    sk: String,
    id: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<u32>,
    /// Without their answers.
    tried: Vec<Attempt>,
    /// A list in JSON of their bodies, and then of their errors if one names a redirect's target. It is compressed, and
    /// then encrypted with the row's key.
    #[serde(with = "serde_bytes")]
    answers: Vec<u8>,
    stored_until: Time,
}

impl Item for ArchiveItem {
    const VERSION: u64 = 3;

    fn key(&self) -> Key {
        Key { pk: self.pk.clone(), sk: self.sk.clone() }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

fn prefix(row: &Delivery) -> String {
    format!("tried#{}#", row.id.seq)
}

fn key_of(row: &Delivery) -> Option<[u8; 32]> {
    row.archived.as_ref()?.key
}

impl ArchiveItem {
    fn new(
        row: &Delivery,
        AttemptArchive { id, before, mut attempts }: AttemptArchive,
        stored_until: Time,
    ) -> Result<Self> {
        let mut words: Vec<Option<String>> = attempts.iter_mut().map(|attempt| attempt.body.take()).collect();
        if attempts.iter().any(Attempt::names_a_redirect) {
            words.extend(attempts.iter().map(|attempt| attempt.error.clone()));
        }
        attempts.iter_mut().for_each(Attempt::remove_answer);
        let clear = payload::compress_bytes(&serde_json::to_vec(&words).map_err(Error::during("file attempts"))?)?;
        let answers = key_of(row).map(|key| cipher::encrypt(&key, "", &clear)).transpose()?.unwrap_or_default();
        let (pk, sk) = (row.key().pk, format!("{}{id:08x}", prefix(row)));
        Ok(Self { pk, sk, id, before, tried: attempts, answers, stored_until })
    }

    /// Without answers if the row has no key, or has another: the first sheaf of a step that was lost had its own.
    fn opened(&self, row: &Delivery) -> Result<AttemptArchive> {
        let mut attempts = self.tried.clone();
        if let Some(clear) = key_of(row).and_then(|key| cipher::decrypt(&key, "", &self.answers)) {
            let words: Vec<Option<String>> =
                serde_json::from_slice(&payload::decompress_body(&clear)?).map_err(Error::during("read attempts"))?;
            let mut words = words.into_iter();
            attempts.iter_mut().zip(words.by_ref()).for_each(|(attempt, body)| attempt.body = body);
            attempts.iter_mut().zip(words).for_each(|(attempt, error)| attempt.error = error);
        }
        Ok(AttemptArchive { id: self.id, before: self.before, attempts })
    }

    fn expunge(&mut self, row: &Delivery, number: u32) -> Result<()> {
        let mut archive = self.opened(row)?;
        if let Some(attempt) = archive.attempts.iter_mut().find(|one| one.number == number && !one.expunged) {
            attempt.remove_answer();
            attempt.expunged = true;
            *self = Self::new(row, archive, self.stored_until)?;
        }
        Ok(())
    }
}

/// Stores the attempts of `row` apart, and returns the row that is to be stored in its place.
pub async fn store(table: &Table, row: &Delivery, stored_until: Time) -> Result<Delivery> {
    let (archived, archive) = row.archived(rand::random(), rand::random());
    table.put(&ArchiveItem::new(&archived, archive, stored_until)?).await?;
    Ok(archived)
}

/// `row` with the attempts that have been filed. It reads nothing if none have.
pub async fn with_all_attempts(table: &Table, row: Delivery) -> Result<Delivery> {
    let archives = read_all(table, &row).await?.iter().map(|packed| packed.opened(&row)).collect::<Result<_>>()?;
    Ok(row.with_archives(archives))
}

/// Removes the answer to one attempt from the sheaves of `row`.
pub async fn expunge_answer(table: &Table, row: &Delivery, number: u32) -> Result<()> {
    let expunge = async |packed: Stored<ArchiveItem>| {
        let mut outcome = Ok(());
        table.modify(&packed, |packed| outcome = packed.expunge(row, number)).await.and(outcome)
    };
    try_join_all(read_all(table, row).await?.into_iter().map(expunge).collect::<Vec<_>>()).await.map(drop)
}

/// Format 3 left the targets of redirects outside what the key of `row` encrypts.
pub async fn remove_redirects(table: &Table, row: &Delivery) -> Result<()> {
    for packed in read_all(table, row).await? {
        table.modify(&packed, |packed| packed.tried.iter_mut().for_each(Attempt::remove_answer)).await?;
    }
    Ok(())
}

pub(crate) async fn delete_all(table: &Table, row: &Delivery) -> Result<()> {
    let (mut range_query, mut keys) = (query::<()>(table, row), Vec::new());
    while row.archived.is_some() && range_query.has_more() {
        keys.extend(range_query.raw_page().await?.iter().map(Key::of));
    }
    table.delete_all(&keys).await
}

async fn read_all(table: &Table, row: &Delivery) -> Result<Vec<Stored<ArchiveItem>>> {
    query(table, row).take(if row.archived.is_some() { usize::MAX } else { 0 }).await
}

fn query<'t, T>(table: &'t Table, row: &Delivery) -> RangeQuery<'t, T> {
    table.query_prefix(row.key().pk, &prefix(row))
}
