//! A line in which keys take turns. Every fair schedule in Surehook is a [`RoundRobin`], mostly with tenants as keys.

use std::collections::{BTreeMap, VecDeque};

/// A line of keys `K`, each with some work `W`. A key is out of the line during its turn, so it never has two turns at
/// once.
pub struct RoundRobin<K, W> {
    line: VecDeque<K>,
    /// The work of every key that is in the line or is having its turn.
    work: BTreeMap<K, W>,
}

impl<K, W> Default for RoundRobin<K, W> {
    fn default() -> Self {
        Self { line: VecDeque::new(), work: BTreeMap::new() }
    }
}

impl<K: Ord + Clone, W: Default> RoundRobin<K, W> {
    /// Returns the work of `key`. A new key joins the back of the line.
    pub fn join_last(&mut self, key: K) -> &mut W {
        if !self.work.contains_key(&key) {
            self.line.push_back(key.clone());
        }
        self.work.entry(key).or_default()
    }

    /// Returns the work of `key`. A new key joins the front of the line.
    pub fn join_first(&mut self, key: K) -> &mut W {
        if !self.work.contains_key(&key) {
            self.line.push_front(key.clone());
        }
        self.work.entry(key).or_default()
    }

    /// Takes the first key out of the line, and returns it with its work. The key stays out until its turn is ended.
    pub fn start_turn(&mut self) -> Option<(K, &mut W)> {
        let key = self.line.pop_front()?;
        let work = self.work.get_mut(&key)?;
        Some((key, work))
    }

    /// Ends the turn of `key`, and lets `update` change its work. If `update` returns true, work is left, and the key
    /// goes to the back of the line. Otherwise the key and its work are dropped.
    pub fn end_turn(&mut self, key: K, update: impl FnOnce(&mut W) -> bool) {
        let has_work_left = self.work.get_mut(&key).is_some_and(update);
        if has_work_left {
            self.line.push_back(key);
        } else {
            self.work.remove(&key);
        }
    }

    /// The work of each key that is waiting for its turn, in order.
    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &W> {
        self.line.iter().map(|key| &self.work[key])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_take_turns_and_none_has_two_at_once() {
        let mut line = RoundRobin::<char, u32>::default();
        *line.join_last('a') += 2;
        *line.join_last('b') += 1;
        assert_eq!(line.start_turn(), Some(('a', &mut 2)));
        *line.join_first('a') += 1;
        *line.join_first('c') += 7;
        assert!(line.waiting().eq(&[7, 1]));
        line.end_turn('a', |_| true);
        assert_eq!(line.start_turn(), Some(('c', &mut 7)));
        line.end_turn('c', |_| false);
        assert!(line.waiting().eq(&[1, 3]));
    }
}
