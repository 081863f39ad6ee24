//! An import that is begun again and again, also twice at once, and must make each row once.

use futures::FutureExt;
use futures::future::join_all;
use rand::RngExt;
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use crate::each;
use crate::simulation::mix::Random;
use crate::simulation::stack::Stack;
use crate::simulation::story::Racer;

const ACCOUNT: &str = "moved";

/// Nothing is published for them, so nothing is dialled.
fn rows() -> Vec<Value> {
    let row = |path: &str, kind: &str| json!({"account": ACCOUNT, "url": format!("http://127.0.0.1:9/{path}"), "events": [kind], "description": kind});
    vec![row("shared", "a"), row("shared", "b"), row("own", "c")]
}

pub(super) fn begin<'a>(stack: &'a Stack, random: &mut Random) -> Racer<'a> {
    let count = random.random_range(1..=2);
    let call = |_| {
        let mut rows = rows();
        rows.shuffle(random);
        stack.post("/v1/admin/imports", json!({"rows": rows}))
    };
    join_all((0..count).map(call)).map(drop).boxed_local()
}

pub(super) async fn judge(stack: &Stack) {
    let results = stack.post("/v1/admin/imports", json!({"rows": rows()})).await.expect(200);
    let made = stack.for_account(ACCOUNT).list("/v1/webhooks").await;
    let mut kinds = each(&made, "description");
    kinds.sort();
    assert_eq!(kinds, ["a", "b", "c"], "an import made a row twice, or not at all: {results}");
}
