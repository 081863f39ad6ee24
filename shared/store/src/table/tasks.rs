//! The list of tasks, across accounts.

use surehook_core::jobs::task::Task;
use surehook_core::values::ids::Seq;
use surehook_core::values::time::{Time, days};

use crate::db::value::Key;
use crate::error::Result;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::operator::operator_partition;
use crate::table::walk::Walk;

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

pub async fn get(table: &Table, id: &Seq) -> Result<Option<Stored<Task>>> {
    table.get(&task_key(id)).await
}

pub fn list<'t>(table: &'t Table, past: Option<&Seq>, descending: bool) -> Walk<'t, Task> {
    table.walk_prefix(operator_partition(), PREFIX).in_order(descending).after(past.map(|id| task_key(id).sk))
}
