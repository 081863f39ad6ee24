//! Lists that can be walked in both directions.

/// Which page is wanted. `K` is a place in the list.
#[derive(Debug, Clone)]
pub struct Turn<K> {
    /// The page begins just past it, or else at that end of the list.
    pub past: Option<K>,
    pub descending: bool,
    pub limit: usize,
}

pub struct Listed<T, K> {
    /// In the direction of the walk.
    pub items: Vec<T>,
    pub rest: Rest<K>,
}

pub enum Rest<K> {
    Nothing,
    PastLastItem,
    /// The page has read all that it may. There is nothing for it from its last item to this place.
    Past(K),
}

impl<T, K> Listed<T, K> {
    /// Takes one more than `limit`, if there are that many.
    pub fn of(items: impl IntoIterator<Item = T>, limit: usize) -> Self {
        let mut items = items.into_iter();
        let page = items.by_ref().take(limit).collect();
        Self { items: page, rest: if items.next().is_some() { Rest::PastLastItem } else { Rest::Nothing } }
    }
}

impl<K: Ord> Turn<K> {
    pub fn is_ahead(&self, place: &K) -> bool {
        self.past.as_ref().is_none_or(|past| if self.descending { place < past } else { place > past })
    }

    /// The page of a list that is all in memory.
    pub fn page_of<T>(&self, mut all: Vec<T>, place: impl Fn(&T) -> K) -> Listed<T, K> {
        all.retain(|item| self.is_ahead(&place(item)));
        all.sort_by_cached_key(&place);
        if self.descending {
            all.reverse();
        }
        Listed::of(all, self.limit)
    }
}
