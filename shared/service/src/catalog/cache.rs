//! The event types that this instance has lately published, with their compiled schemas.

use std::sync::{Arc, OnceLock};

use surehook_catalog::definition::{Definition, MAX_TYPES};
use surehook_catalog::schema::Schemas;
use surehook_core::value::ids::EventType;
use surehook_core::value::invalid::Invalid;
use surehook_core::value::time::seconds;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::cache::Cache;
use crate::context::Context;

/// Compiled schemas can be large. An instance keeps no more than this of them.
const MAX_BYTES: usize = 48 << 20;

struct KnownTypes(Cache<EventType, Arc<KnownType>>);

impl Default for KnownTypes {
    fn default() -> Self {
        Self(Cache::new(MAX_TYPES, seconds(5)))
    }
}

pub(crate) struct KnownType {
    definition: Definition,
    /// Compiled at the first check.
    schemas: OnceLock<Result<Schemas, Invalid>>,
}

impl KnownType {
    pub(crate) fn check(&self, json: &str) -> Result<(), Invalid> {
        let schemas = self.schemas.get_or_init(|| Schemas::compile_stored(&self.definition.schemas));
        schemas.as_ref().map_err(|why| Invalid(format!("cannot be checked, since its schema {why}")))?.check(json)
    }

    fn memory_bytes(&self) -> usize {
        self.schemas.get().into_iter().flatten().map(Schemas::memory_bytes).sum()
    }
}

/// The type as this instance read it a few seconds ago at most, if it did. It reads nothing.
pub(crate) fn recent(cx: &Context, name: &EventType) -> Option<Arc<KnownType>> {
    cx.caches.of::<KnownTypes>().0.get(name, cx.now())
}

/// Reads the type. `None` if it is archived or not registered. An unchanged type keeps its compiled schemas.
pub(crate) async fn read(cx: &Context, name: &EventType) -> Result<Option<Arc<KnownType>>> {
    let now = cx.now();
    let definition = repo::catalog::get(&cx.table, name).await?.map(Stored::into_inner).filter(|found| !found.archived);
    let cache = &cx.caches.of::<KnownTypes>().0;
    let earlier = cache.remove(name);
    let Some(definition) = definition else { return Ok(None) };
    let unchanged = earlier.filter(|known| known.definition == definition);
    let known = unchanged.unwrap_or_else(|| Arc::new(KnownType { definition, schemas: OnceLock::new() }));
    cache.shrink_to(MAX_BYTES, |known| known.memory_bytes());
    cache.insert(name.clone(), known.clone(), now);
    Ok(Some(known))
}

/// Makes this instance's next publish of the type read it again.
pub(crate) fn forget(cx: &Context, name: &EventType) {
    cx.caches.of::<KnownTypes>().0.remove(name);
}
