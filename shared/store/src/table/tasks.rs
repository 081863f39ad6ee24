//! The list of tasks, across accounts.

use surehook_core::ids::Seq;
use surehook_core::task::Task;
use surehook_core::time::{Time, days};

use super::item::Key;
use super::operator::operator_partition;
use super::{Item, Stored, Table, Walk};
use crate::Result;

const PREFIX: &str = "task#";

fn task_key(id: &Seq) -> Key {
    Key { pk: operator_partition(), sk: format!("{PREFIX}{id}") }
}

impl Item for Task {
    fn key(&self) -> Key {
        task_key(&self.id)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.id.time() + days(30))
    }
}

impl Table {
    pub async fn task(&self, id: &Seq) -> Result<Option<Stored<Task>>> {
        self.get(&task_key(id)).await
    }

    pub fn tasks(&self, past: Option<&Seq>, descending: bool) -> Walk<'_, Task> {
        self.walk_prefix(operator_partition(), PREFIX).in_order(descending).after(past.map(|id| task_key(id).sk))
    }
}
