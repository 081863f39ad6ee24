//! The simulation's table in memory answers as the store's own `Db` does on the embedded database.

use std::cmp::Ordering;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_dynamo::AttributeValue::{self, B, M, N, S, Ss};
use surehook_store::db::Db;
use surehook_store::db::calls::Calls;
use surehook_store::db::request::{AttributeUpdate, Condition, KeyRange, Range, RangePage, Transacted, Write, Written};
use surehook_store::db::value::{Attributes, ETAG, Key};
use surehook_tests::simulation::{Backend, database_without_faults};

#[derive(Debug, Clone)]
enum Call {
    Get(Vec<Key>),
    /// All its pages are read.
    Query(Range),
    Write(Vec<Write>),
    Transact(Vec<Write>),
}

/// An error is `None`, since its words differ.
#[derive(Debug, PartialEq)]
enum Answer {
    Items(Vec<Attributes>),
    Pages(Vec<(Vec<Attributes>, Option<Attributes>)>),
    Written(Vec<Option<Written>>),
    Transacted(Option<Transacted>),
}

/// A set has no order.
fn sorted(mut item: Attributes) -> Attributes {
    if let Some(Ss(members)) = item.get_mut("members") {
        members.sort();
    }
    item
}

/// Returns the answer, and the read units that were counted for it.
async fn answer(db: &dyn Db, call: Call) -> (Answer, u64) {
    let calls = Calls::default();
    let answer = match call {
        Call::Get(keys) => {
            let mut items = Vec::from_iter(db.get(keys, &calls).await.unwrap().into_iter().map(sorted));
            items.sort_by_key(Key::of);
            Answer::Items(items)
        }
        Call::Query(mut range) => {
            let mut pages = Vec::new();
            while pages.is_empty() || range.start.is_some() {
                let RangePage { items, next } = db.query(range.clone(), &calls).await.unwrap();
                range.start = next.clone();
                pages.push((items.into_iter().map(sorted).collect(), next));
            }
            Answer::Pages(pages)
        }
        Call::Write(writes) => {
            let comparable =
                |written| if let Written::Updated(item) = written { Written::Updated(sorted(item)) } else { written };
            // The store reads an item again if a batch has refused to insert it.
            return (
                Answer::Written(
                    db.write(writes, &calls).await.into_iter().map(|one| one.ok().map(comparable)).collect(),
                ),
                0,
            );
        }
        Call::Transact(writes) => Answer::Transacted(db.transact(writes, &calls).await.ok()),
    };
    (answer, calls.units_read())
}

/// Draws calls on few keys and values, so that they meet.
struct Caller {
    random: StdRng,
    /// Items as they were once read, and may still be.
    read: Vec<Attributes>,
    /// Writes that were made, to make again as the SDK does.
    made: Vec<Vec<Write>>,
}

impl Caller {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    fn letter(&mut self) -> String {
        self.pick(&["a", "b", "b#1", "c", "d", "é"]).into()
    }

    fn number(&mut self) -> u64 {
        self.pick(&[0, 2, 9, 10, 1_893_456_000_000])
    }

    fn keys(&mut self, most: usize) -> Vec<Key> {
        let count = self.random.random_range(1..=most);
        let mut keys = Vec::from_iter((0..count).map(|_| Key { pk: self.pick(&["p", "q"]).into(), sk: self.letter() }));
        keys.sort();
        keys.dedup();
        keys.shuffle(&mut self.random);
        keys
    }

    /// A value of the type that the attribute `name` has.
    fn value(&mut self, name: &str) -> AttributeValue {
        match name {
            "count" | "sweep" | "state.count" => N(self.number().to_string()),
            "members" => Ss(Vec::from_iter(std::collections::BTreeSet::from([self.letter(), self.letter()]))),
            "state" => M(Attributes::from([("count".into(), self.value("count"))])),
            "due" => S(self.pick(&["d0", "d1"]).into()),
            "data" if self.random.random_bool(0.05) => B(vec![7; self.pick(&[390_000, 390_000, 390_000, 420_000])]),
            "data" => B(vec![7; self.random.random_range(3900..4200)]),
            _ => S(self.letter()),
        }
    }

    fn item(&mut self, key: &Key) -> Attributes {
        let mut item = key.attributes();
        item.insert(ETAG.into(), S(self.random.random::<u64>().to_string()));
        for name in ["count", "members", "state", "name", "due", "sweep", "data"] {
            if self.random.random_bool(0.7) {
                item.insert(name.into(), self.value(name));
            }
        }
        item
    }

    fn condition(&mut self, depth: u32) -> Condition {
        let path = self.pick(&["pk", "count", "name", "state.count", "state.other"]);
        let mut inner = || Box::new(self.condition(depth.saturating_sub(1)));
        let nested = (depth > 0).then(|| (inner(), inner()));
        match (self.random.random_range(0..10), nested) {
            (0, _) => Condition::Has(path),
            (1, _) => Condition::Lacks(path),
            (2, _) => Condition::SizeBelow("members", self.random.random_range(1..4)),
            (3, _) => Condition::Contains("members", S(self.letter())),
            (4, Some((inner, _))) => Condition::Not(inner),
            (5, Some((left, right))) => Condition::And(left, right),
            (6, Some((left, right))) => Condition::Or(left, right),
            _ => {
                let typed_like = self.pick(&[path, path, path, "name"]);
                Condition::Is(
                    path,
                    self.pick(&[Ordering::Less, Ordering::Equal, Ordering::Greater]),
                    self.value(typed_like),
                )
            }
        }
    }

    fn any_condition(&mut self) -> Condition {
        if self.random.random_bool(0.4) { Condition::Always } else { self.condition(2) }
    }

    /// A filter may not name a key.
    fn filter(&mut self) -> Condition {
        Some(self.any_condition())
            .filter(|filter| !format!("{filter:?}").contains("\"pk\""))
            .unwrap_or(Condition::Always)
    }

    fn updates(&mut self) -> Vec<AttributeUpdate> {
        let choices = [
            [AttributeUpdate::Add("count", self.value("count")), AttributeUpdate::Remove("count".into())],
            [
                AttributeUpdate::Add("members", self.value("members")),
                AttributeUpdate::Subtract("members", self.value("members")),
            ],
            [AttributeUpdate::Set("sweep".into(), self.value("sweep")), AttributeUpdate::Remove("due".into())],
        ];
        let mut updates = vec![AttributeUpdate::Set(ETAG.into(), S(self.random.random::<u64>().to_string()))];
        for choice in choices {
            updates.extend(choice.get(self.random.random_range(0..3)).cloned());
        }
        updates
    }

    fn write(&mut self, key: Key, kind: u32) -> Write {
        match (kind, self.read.iter().rfind(|item| Key::of(item) == key).cloned()) {
            (0, Some(old)) => {
                let condition = Condition::Is(ETAG, Ordering::Equal, old[ETAG].clone());
                Write::Put { item: self.item(&key), condition, replaces: Some(old) }
            }
            (0 | 1, _) => Write::Insert { item: self.item(&key), may_refuse_itself: self.random.random() },
            (2, _) => Write::Delete { key, condition: Condition::Always },
            (3, _) => Write::Delete { key, condition: self.any_condition() },
            (4 | 5, _) => Write::Update { key, updates: self.updates(), condition: self.any_condition() },
            _ => Write::Put { item: self.item(&key), condition: self.any_condition(), replaces: None },
        }
    }

    /// Half of the time they are of one kind, and so can share a request.
    fn writes(&mut self) -> Vec<Write> {
        let shared_kind = self.random.random_bool(0.5).then(|| self.pick(&[0, 0, 1, 1, 2]));
        let keys = self.keys(4);
        let write = |key| {
            let kind = shared_kind.unwrap_or_else(|| self.random.random_range(0..9));
            self.write(key, kind)
        };
        keys.into_iter().map(write).collect()
    }

    fn range(&mut self) -> Range {
        let (keys, filter) = if self.random.random() {
            let [first, last] = [self.letter(), self.letter()];
            let sort_keys = first.clone().min(last.clone())..=first.max(last);
            (KeyRange::Table { pk: self.pick(&["p", "q"]).into(), sort_keys }, self.filter())
        } else {
            let [first, last] = [self.number(), self.number()];
            (
                KeyRange::DueIndex {
                    shard: self.pick(&["d0", "d1"]).into(),
                    millis: first.min(last)..=first.max(last),
                },
                Condition::Always,
            )
        };
        Range { keys, descending: self.random.random(), start: None, limit: self.pick(&[1, 2, 3, 100]), filter }
    }

    fn call(&mut self) -> Call {
        match (self.random.random_range(0..10), self.made.last().cloned()) {
            (0..2, _) => Call::Get(self.keys(8)),
            (2..5, _) => Call::Query(self.range()),
            (5, _) => Call::Transact(self.writes()),
            (6, Some(again)) => Call::Write(again),
            _ => {
                let writes = self.writes();
                self.made.push(writes.clone());
                Call::Write(writes)
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_table_in_memory_and_the_real_one_give_the_same_answers() {
    for seed in 0..8 {
        let (memory, real) =
            (database_without_faults(Backend::Memory).await, database_without_faults(Backend::Real).await);
        let mut caller = Caller { random: StdRng::seed_from_u64(seed), read: Vec::new(), made: Vec::new() };
        for number in 0..400 {
            let call = caller.call();
            let (found, expected) = (answer(&*memory, call.clone()).await, answer(&*real, call.clone()).await);
            let short = |value: &dyn std::fmt::Debug| format!("{value:?}").replace("7, ", "");
            assert!(
                found == expected,
                "seed {seed}, call {number}: {}\n{}\n{}",
                short(&call),
                short(&found),
                short(&expected)
            );
            if let (Answer::Items(items), _) = expected {
                caller.read.extend(items);
            }
        }
    }
}
