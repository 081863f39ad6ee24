//! Stand-ins for all that is outside Surehook's code. They share one state, one generator and one true time.

pub(super) mod database;
pub(super) mod embedded;
pub(super) mod faults;
mod item_rules;
pub(super) mod lambda;
mod memory_db;
pub(super) mod network;
pub(super) mod queue;
pub(super) mod stall;
pub(super) mod table;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rand::SeedableRng;
use surehook_store::db::Db;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::Time;
use crate::endpoint::Responder;
use crate::simulation::cloud::faults::Faults;
use crate::simulation::cloud::queue::{MessageQueue, QueueName};
use crate::simulation::cloud::stall::Stall;
use crate::simulation::cloud::table::{Change, MemoryTable, TableName, as_read};
use crate::simulation::mix::{Backend, Mix, Random, Rates};
use crate::simulation::report::describe;
use crate::simulation::report::journal::Journal;
use crate::simulation::watch::ledger::Ledger;

/// The clock of every run starts at midnight on 1 January 2030.
pub(super) fn beginning() -> Time {
    Time::from_millis(1_893_456_000_000)
}

pub(super) struct Cloud {
    pub mix: Mix,
    pub backend: Backend,
    pub stall: Stall,
    /// Kills every invocation.
    pub outage: Notify,
    state: Mutex<State>,
}

pub(super) struct State {
    began: Instant,
    pub random: Random,
    pub faults: Faults,
    pub journal: Journal,
    pub ledger: Ledger,
    /// Under [`Backend::Real`] these are copies, which the checks and the sweeper's schedule read.
    tables: [MemoryTable; 2],
    /// Signals a write to the sending side's table.
    pub table_changed: Arc<Notify>,
    queues: [MessageQueue; QueueName::ALL.len()],
    /// Each endpoint by its URL.
    endpoints: BTreeMap<String, Responder>,
    /// How many invocations have begun.
    invocations: u64,
    /// How many of them have not ended.
    running: usize,
}

impl Cloud {
    /// It has no faults until [`Faults::begin`].
    pub(super) fn new(mix: Mix, backend: Backend, random: Random, journal: Journal) -> Arc<Self> {
        let state = State {
            began: Instant::now(),
            random,
            faults: Faults::new(&mix),
            journal,
            ledger: Ledger::default(),
            tables: Default::default(),
            table_changed: Arc::default(),
            queues: QueueName::ALL.map(MessageQueue::new),
            endpoints: BTreeMap::new(),
            invocations: 0,
            running: 0,
        };
        Arc::new(Self { mix, backend, stall: Stall::default(), outage: Notify::new(), state: Mutex::new(state) })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        // The journal is read after a panic.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The true time, which no function knows.
    pub(super) fn now(&self) -> Time {
        self.state().now()
    }

    /// Deletes the sending side's items whose TTL has passed. DynamoDB does that at any time within days.
    pub(super) fn expire(&self) {
        let mut state = self.state();
        let now = state.now();
        if self.backend == Backend::Memory {
            state.table(TableName::Sending).expire(now);
        }
    }

    /// Waits until no function is running, and no message is ready for one.
    pub(super) async fn settle(&self) {
        while !self.state().is_idle() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

impl State {
    pub(super) fn now(&self) -> Time {
        beginning() + self.began.elapsed()
    }

    pub(super) fn table(&mut self, name: TableName) -> &mut MemoryTable {
        &mut self.tables[name as usize]
    }

    pub(super) fn queue(&mut self, name: QueueName) -> &mut MessageQueue {
        &mut self.queues[name as usize]
    }

    /// Adds a line to the timeline, if one is kept.
    pub(super) fn note(&mut self, line: impl FnOnce(&Self) -> String) {
        if self.journal.keeps_timeline() {
            let (now, line) = (self.now(), line(self));
            self.journal.add_line(now, lambda::current(), line);
        }
    }

    /// Stores `change`, and shows it to the ledger.
    fn commit(&mut self, table: TableName, change: Change) {
        if change.old == change.new {
            return;
        }
        let now = self.now();
        let indexed_at = now + self.faults.index_lag(&mut self.random);
        self.table(table).store(&change, indexed_at);
        let change = Change { old: change.old.map(as_read), new: change.new.map(as_read), ..change };
        self.note(|_| describe::change(&change));
        if table == TableName::Sending {
            self.ledger.changed(&change, lambda::current(), now);
            self.table_changed.notify_one();
            self.stop_at_breach();
        }
    }

    /// Ends the run at the ledger's first breach, so that the timeline ends there too.
    fn stop_at_breach(&mut self) {
        if let Some(breach) = self.ledger.breach.take() {
            panic!("{breach}");
        }
    }

    fn is_idle(&self) -> bool {
        let now = self.now();
        self.running == 0 && self.queues.iter().all(|queue| queue.next_receive().is_none_or(|at| at > now))
    }
}

/// An empty table with a due index, which neither fails nor lags. Its calls take time, so tokio's clock should be paused.
pub async fn database_without_faults(backend: Backend) -> Arc<dyn Db> {
    let mut random = Random::seed_from_u64(0);
    let mix = Mix { rates: Rates::default(), index_lag: Duration::ZERO, ..Mix::draw(&mut random) };
    database::open(&Cloud::new(mix, backend, random, Journal::default()), TableName::Sending).await.db
}
