//! The catalog of event types. Each has its definition and a summary, which one transaction writes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use surehook_core::Invalid;
use surehook_core::definition::{Definition, Summary};
use surehook_core::ids::EventType;
use surehook_core::schema::Schemas;
use surehook_core::time::{Time, seconds};

use super::item::Key;
use super::operator::NO_TENANT;
use super::{Item, Stored, Table, Walk};
use crate::Result;

const DEFINITION: &str = "type#";
const SUMMARY: &str = "name#";
const GOOD_FOR: Duration = seconds(5);
/// Compiled schemas can be large. An instance that holds more than this of them starts over.
const MOST_BYTES: usize = 48 << 20;

/// The types that this instance has published, each with when it was read.
pub(super) type KnownTypes = Mutex<HashMap<EventType, (Time, Arc<KnownType>)>>;

pub struct KnownType {
    definition: Definition,
    schemas: OnceLock<Result<Schemas, Invalid>>,
}

impl KnownType {
    pub fn check(&self, json: &str) -> Result<(), Invalid> {
        let schemas = self.schemas.get_or_init(|| Schemas::compile_stored(&self.definition.schemas));
        schemas.as_ref().map_err(|why| Invalid(format!("cannot be checked, since its schema {why}")))?.check(json)
    }
}

fn partition() -> String {
    format!("types#{NO_TENANT}")
}

fn key(prefix: &str, name: &EventType) -> Key {
    Key { pk: partition(), sk: format!("{prefix}{name}") }
}

impl Item for Definition {
    fn key(&self) -> Key {
        key(DEFINITION, &self.name)
    }
}

impl Item for Summary {
    fn key(&self) -> Key {
        key(SUMMARY, &self.name)
    }
}

impl Table {
    pub async fn definition(&self, name: &EventType) -> Result<Option<Stored<Definition>>> {
        self.get(&key(DEFINITION, name)).await
    }

    /// In the order of their names.
    pub fn definitions(&self, after: Option<&EventType>, descending: bool) -> Walk<'_, Definition> {
        self.walk_prefix(partition(), DEFINITION).in_order(descending).after(after.map(|name| key(DEFINITION, name).sk))
    }

    pub async fn summaries(&self) -> Result<Vec<Summary>> {
        let all = self.walk_prefix(partition(), SUMMARY).in_pages_of(2000).take(usize::MAX).await?;
        Ok(all.into_iter().map(Stored::into_inner).collect())
    }

    /// False if the type is no longer as `old` says.
    pub async fn save_definition(&self, old: Option<&Stored<Definition>>, new: &Definition) -> Result<bool> {
        let saved = match old {
            Some(old) => self.replace_and_put(old, new, &new.summary()).await.map(|stored| stored.is_some()),
            None => {
                let steps = vec![self.insert_step(new)?, self.put_step(&new.summary())?];
                self.transact(steps).await.map(|refused| refused.is_none())
            }
        };
        self.known_types().remove(&new.name);
        saved
    }

    pub async fn delete_definition(&self, name: &EventType) -> Result<()> {
        let deleted =
            self.transact([DEFINITION, SUMMARY].map(|prefix| self.remove_step(&key(prefix, name))).into()).await;
        self.known_types().remove(name);
        deleted.map(drop)
    }

    /// The type as this instance read it a few seconds ago at most, if it did. It reads nothing.
    pub fn recent_type(&self, name: &EventType, now: Time) -> Option<Arc<KnownType>> {
        let known = self.known_types().get(name).cloned();
        known.filter(|(at, _)| (*at..*at + GOOD_FOR).contains(&now)).map(|(_, known)| known)
    }

    /// The type as it is `now`, unless it is archived or not registered.
    pub async fn live_type(&self, name: &EventType, now: Time) -> Result<Option<Arc<KnownType>>> {
        let definition = self.definition(name).await?.map(Stored::into_inner).filter(|one| !one.archived);
        let mut all = self.known_types();
        let (earlier, Some(definition)) = (all.remove(name), definition) else { return Ok(None) };
        let unchanged = earlier.map(|(_, known)| known).filter(|known| known.definition == definition);
        let known = unchanged.unwrap_or_else(|| Arc::new(KnownType { definition, schemas: OnceLock::new() }));
        if all.values().flat_map(|(_, known)| known.schemas.get()).flatten().map(Schemas::memory_bytes).sum::<usize>()
            > MOST_BYTES
        {
            all.clear();
        }
        all.insert(name.clone(), (now, known.clone()));
        Ok(Some(known))
    }

    fn known_types(&self) -> MutexGuard<'_, HashMap<EventType, (Time, Arc<KnownType>)>> {
        self.known_types.lock().expect("never poisoned")
    }
}
