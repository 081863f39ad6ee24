//! What an instance remembers for a while, so as not to read it for every request.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hashlink::LruCache;
use surehook_core::value::time::{Time, days};

/// A `max_age` for values that say themselves whether they are still good.
pub(crate) const NO_EXPIRY: Duration = days(3650);

/// Keeps each value for `max_age`. When it is full, it drops the value that was used longest ago.
pub(crate) struct Cache<K, V> {
    max_age: Duration,
    entries: Mutex<LruCache<K, (Time, V)>>,
    loading: tokio::sync::Mutex<()>,
}

impl<K: Hash + Eq, V> Cache<K, V> {
    pub(crate) fn new(capacity: usize, max_age: Duration) -> Self {
        Self { max_age, entries: Mutex::new(LruCache::new(capacity)), loading: Default::default() }
    }

    /// `None` unless the value was read less than `max_age` before `now`.
    pub(crate) fn get(&self, key: &K, now: Time) -> Option<V>
    where
        V: Clone,
    {
        let mut entries = self.entries();
        let (read_at, value) = entries.get(key)?;
        (*read_at..*read_at + self.max_age).contains(&now).then(|| value.clone())
    }

    pub(crate) fn insert(&self, key: K, value: V, read_at: Time) {
        self.entries().insert(key, (read_at, value));
    }

    /// Returns the value, however old it is.
    pub(crate) fn remove(&self, key: &K) -> Option<V> {
        self.entries().remove(key).map(|(_, value)| value)
    }

    /// Lets `update` change the value in place, however old it is. If there is none, `first` makes it.
    pub(crate) fn update<T>(
        &self,
        key: K,
        now: Time,
        first: impl FnOnce() -> V,
        update: impl FnOnce(&mut V) -> T,
    ) -> T {
        let mut entries = self.entries();
        let (read_at, mut value) = entries.remove(&key).unwrap_or_else(|| (now, first()));
        let result = update(&mut value);
        entries.insert(key, (read_at, value));
        result
    }

    /// Drops the values that were used longest ago, until the others weigh at most `limit`.
    pub(crate) fn shrink_to(&self, limit: usize, weight: impl Fn(&V) -> usize) {
        let mut entries = self.entries();
        let mut total: usize = entries.iter().map(|(_, (_, value))| weight(value)).sum();
        while total > limit
            && let Some((_, (_, value))) = entries.remove_lru()
        {
            total = total.saturating_sub(weight(&value));
        }
    }

    /// Calls that hold this guard while they look and load wait for one another, so they share one load.
    pub(crate) async fn lock_for_loading(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.loading.lock().await
    }

    fn entries(&self) -> MutexGuard<'_, LruCache<K, (Time, V)>> {
        self.entries.lock().expect("never poisoned")
    }
}

/// The caches of one instance. A use case defines a type for its own cache, and gets its one value here.
#[derive(Clone, Default)]
pub struct Caches(Arc<Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>>);

impl Caches {
    pub(crate) fn of<C: Default + Send + Sync + 'static>(&self) -> Arc<C> {
        let mut all = self.0.lock().expect("never poisoned");
        let cache = all.entry(TypeId::of::<C>()).or_insert_with(|| Arc::new(C::default()));
        cache.clone().downcast().expect("is stored under its own type")
    }
}
