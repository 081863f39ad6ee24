//! Archives: the attempts that are stored apart from their row. They lie in the row's partition, outside the range of
//! rows.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::delivery::archive::AttemptArchive;
use surehook_core::delivery::attempt::Attempt;
use surehook_core::planted::is_bug_planted;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::entropy;
use crate::error::{Error, Result};
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;
use crate::{cipher, payload};

/// An archive as it is stored. It holds its own key and nothing else of its row, so that an answer of a kilobyte fits
/// one write unit.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ArchiveItem {
    pk: String,
    sk: String,
    id: u32,
    /// The id of the row's previous archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<u32>,
    /// The attempts, without their answers.
    #[serde(rename = "tried")]
    attempts: Vec<Attempt>,
    /// A JSON list of the attempts' response bodies, followed by their errors if any error names a redirect's target.
    /// The list is compressed, and then encrypted with the row's key.
    #[serde(with = "serde_bytes")]
    answers: Vec<u8>,
    stored_until: Time,
}

impl Item for ArchiveItem {
    const LATEST_FORMAT: u64 = 3;

    fn key(&self) -> Key {
        Key { pk: self.pk.clone(), sk: self.sk.clone() }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

/// Returns how the sort keys of the row's archives begin.
fn prefix(row: &Delivery) -> String {
    format!("tried#{}#", row.id.seq)
}

/// Returns the key that encrypts the answers in the row's archives. An erased row has none.
fn encryption_key(row: &Delivery) -> Option<[u8; 32]> {
    row.archived.as_ref()?.key
}

impl ArchiveItem {
    fn new(row: &Delivery, archive: AttemptArchive, stored_until: Time) -> Result<Self> {
        let AttemptArchive { id, before, mut attempts } = archive;
        let mut texts: Vec<Option<String>> = attempts.iter_mut().map(|attempt| attempt.body.take()).collect();
        if attempts.iter().any(Attempt::names_a_redirect) {
            texts.extend(attempts.iter().map(|attempt| attempt.error.clone()));
        }
        attempts.iter_mut().for_each(Attempt::remove_answer);

        let json = serde_json::to_vec(&texts).map_err(Error::during("archive attempts"))?;
        let compressed = payload::compress_bytes(&json)?;
        let answers = match encryption_key(row) {
            Some(key) => cipher::encrypt(&key, "", &compressed)?,
            None => Vec::new(),
        };

        let pk = row.key().pk;
        let sk = format!("{}{id:08x}", prefix(row));
        Ok(Self { pk, sk, id, before, attempts, answers, stored_until })
    }

    /// Returns the archive with its answers decrypted. The answers are left out if the row has no key, or has another
    /// key: if the step that wrote a row's first archive was lost, that archive's key was lost too.
    fn open(&self, row: &Delivery) -> Result<AttemptArchive> {
        let mut attempts = self.attempts.clone();
        if let Some(compressed) = encryption_key(row).and_then(|key| cipher::decrypt(&key, "", &self.answers)) {
            let json = payload::decompress_body(&compressed)?;
            let texts: Vec<Option<String>> = serde_json::from_slice(&json).map_err(Error::during("read attempts"))?;
            let mut texts = texts.into_iter();
            for (attempt, body) in attempts.iter_mut().zip(texts.by_ref()) {
                attempt.body = body;
            }
            for (attempt, error) in attempts.iter_mut().zip(texts) {
                attempt.error = error;
            }
        }
        Ok(AttemptArchive { id: self.id, before: self.before, attempts })
    }

    /// Removes the answer to attempt `number`, if this archive has that attempt.
    fn expunge(&mut self, row: &Delivery, number: u32) -> Result<()> {
        let mut archive = self.open(row)?;
        let is_to_expunge = |attempt: &&mut Attempt| attempt.number == number && !attempt.expunged;
        if let Some(attempt) = archive.attempts.iter_mut().find(is_to_expunge) {
            attempt.remove_answer();
            attempt.expunged = true;
            *self = Self::new(row, archive, self.stored_until)?;
        }
        Ok(())
    }
}

/// Stores the attempts of `row` apart, and returns the row that is to be stored in its place.
pub async fn store(table: &Table, row: &Delivery, stored_until: Time) -> Result<Delivery> {
    let (archived, archive) = row.split_off_archive(entropy::random(), entropy::random());
    let stored = table.put(&ArchiveItem::new(&archived, archive, stored_until)?).await;
    if is_bug_planted("a step names an archive that was not stored") {
        return Ok(archived);
    }
    stored.map(|()| archived)
}

/// Returns `row` with its archived attempts put back. Nothing is read if the row has no archive.
pub async fn with_all_attempts(table: &Table, row: Delivery) -> Result<Delivery> {
    let archives = read_all(table, &row).await?.iter().map(|item| item.open(&row)).collect::<Result<_>>()?;
    Ok(row.with_archives(archives))
}

/// Removes the answer to attempt `number` from the archives of `row`.
pub async fn expunge_answer(table: &Table, row: &Delivery, number: u32) -> Result<()> {
    let expunge = async |item: Stored<ArchiveItem>| {
        let mut outcome = Ok(());
        table.modify(&item, |item| outcome = item.expunge(row, number)).await.and(outcome)
    };
    try_join_all(read_all(table, row).await?.into_iter().map(expunge).collect::<Vec<_>>()).await.map(drop)
}

/// Removes the targets of redirects from the archives of `row`. Format 3 stored them outside the part that the row's
/// key encrypts.
pub async fn remove_redirects(table: &Table, row: &Delivery) -> Result<()> {
    for item in read_all(table, row).await? {
        table.modify(&item, |item| item.attempts.iter_mut().for_each(Attempt::remove_answer)).await?;
    }
    Ok(())
}

pub(crate) async fn delete_all(table: &Table, row: &Delivery) -> Result<()> {
    if row.archived.is_none() {
        return Ok(());
    }
    let mut archives = query::<()>(table, row);
    let mut keys = Vec::new();
    while archives.has_more() {
        keys.extend(archives.raw_page().await?.iter().map(Key::of));
    }
    table.delete_all(&keys).await
}

async fn read_all(table: &Table, row: &Delivery) -> Result<Vec<Stored<ArchiveItem>>> {
    if row.archived.is_none() {
        return Ok(Vec::new());
    }
    query(table, row).take(usize::MAX).await
}

fn query<'t, T>(table: &'t Table, row: &Delivery) -> RangeQuery<'t, T> {
    table.query_prefix(row.key().pk, &prefix(row))
}
