//! The list of tasks, across accounts. A task leads to the job that has the same id.

use std::time::Duration;

use surehook_core::job::task::Task;
use surehook_core::value::ids::Seq;
use surehook_core::value::time::{Time, days};

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::operator_partition;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;

const PREFIX: &str = "task#";
const KEPT_FOR: Duration = days(30);

fn task_key(id: &Seq) -> Key {
    Key { pk: operator_partition(), sk: format!("{PREFIX}{id}") }
}

impl Item for Task {
    fn key(&self) -> Key {
        task_key(&self.id)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.id.time() + KEPT_FOR)
    }
}

pub async fn get(table: &Table, id: &Seq) -> Result<Option<Stored<Task>>> {
    table.get(&task_key(id)).await
}

pub fn list<'t>(table: &'t Table, past: Option<&Seq>, descending: bool) -> RangeQuery<'t, Task> {
    table.query_prefix(operator_partition(), PREFIX).in_order(descending).after(past.map(|id| task_key(id).sk))
}
