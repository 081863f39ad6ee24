//! A cache of the event types that this instance has lately published, with their compiled schemas.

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

/// The most memory that an instance spends on compiled schemas, which can be large.
const MAX_BYTES: usize = 48 << 20;

struct TypeCache(Cache<EventType, Arc<CachedType>>);

impl Default for TypeCache {
    fn default() -> Self {
        Self(Cache::new(MAX_TYPES, seconds(5)))
    }
}

/// An event type that is registered and not archived.
pub(crate) struct CachedType {
    definition: Definition,
    /// The type's schemas, which are compiled at the first check.
    schemas: OnceLock<Result<Schemas, Invalid>>,
}

impl CachedType {
    /// Checks an event's data against the type's schemas.
    pub(crate) fn check(&self, json: &str) -> Result<(), Invalid> {
        let schemas = self.schemas.get_or_init(|| Schemas::compile_stored(&self.definition.schemas));
        match schemas {
            Ok(schemas) => schemas.check(json),
            Err(why) => Err(Invalid(format!("cannot be checked, since its schema {why}"))),
        }
    }

    fn memory_bytes(&self) -> usize {
        match self.schemas.get() {
            Some(Ok(schemas)) => schemas.memory_bytes(),
            _ => 0,
        }
    }
}

/// Returns the type if this instance has read it within the last few seconds. It does not read the table.
pub(crate) fn recent(cx: &Context, name: &EventType) -> Option<Arc<CachedType>> {
    cx.caches.of::<TypeCache>().0.get(name, cx.now())
}

/// Reads the type from the table, and caches it. Returns `None` if the type is archived or not registered.
///
/// If the type is unchanged, this returns the same `Arc` as before, so the type keeps its compiled schemas.
pub(crate) async fn read(cx: &Context, name: &EventType) -> Result<Option<Arc<CachedType>>> {
    let now = cx.now();
    let definition = repo::catalog::get(&cx.table, name).await?.map(Stored::into_inner).filter(|found| !found.archived);

    let cache = &cx.caches.of::<TypeCache>().0;
    let earlier = cache.remove(name);
    let Some(definition) = definition else { return Ok(None) };
    let unchanged = earlier.filter(|cached| cached.definition == definition);
    let cached = unchanged.unwrap_or_else(|| Arc::new(CachedType { definition, schemas: OnceLock::new() }));

    cache.shrink_to(MAX_BYTES, |cached| cached.memory_bytes());
    cache.insert(name.clone(), cached.clone(), now);
    Ok(Some(cached))
}

/// Makes this instance's next publish of the type read it again.
pub(crate) fn forget(cx: &Context, name: &EventType) {
    cx.caches.of::<TypeCache>().0.remove(name);
}
