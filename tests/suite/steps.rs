//! A step leaves the same item whether it is stored alone or in a batch.

use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::{Precondition, Step};
use surehook_store::repo;
use surehook_store::repo::deliveries::RowWrite;
use surehook_store::table::item::Stored;
use surehook_tests::*;

/// Two waiting rows, as a sender reads them.
async fn two_rows(world: &World) -> Vec<Stored<Delivery>> {
    let hook = world.subscribe(200).await;
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 2).await;
    let table = &world.local.sender.cx.table;
    let account = repo::accounts::get(table, &ACCOUNT.parse().unwrap()).await.unwrap().unwrap();
    let ids: Vec<_> = hook.log().await.iter().map(|row| text(&row["id"]).parse().unwrap()).collect();
    repo::deliveries::get_all(table, &account.tenant, &ids).await.unwrap()
}

async fn save(world: &World, old: &[Stored<Delivery>], new: &[Delivery]) -> Vec<Option<Stored<Delivery>>> {
    let write = |(old, new)| RowWrite { old: Some(old), new, precondition: Precondition::SameWakeNumber };
    let saved =
        repo::deliveries::save(&world.local.sender.cx.table, &Vec::from_iter(old.iter().zip(new).map(write))).await;
    saved.into_iter().map(Result::unwrap).collect()
}

/// The rows' items, without their etags.
fn items(world: &World) -> Vec<dynoxide::Item> {
    let database = dynoxide::Database::new(world.setup.options.data.join("table.sqlite").to_str().unwrap()).unwrap();
    let scan = json!({"TableName": "surehook", "FilterExpression": "attribute_exists(wake)"});
    let mut items = database.scan(serde_json::from_value(scan).unwrap()).unwrap().items.unwrap();
    items.iter_mut().for_each(|item| drop(item.remove("stamp")));
    items
}

/// Stores `new` in one batch, and checks that storing each again alone changes nothing.
async fn save_both_ways(world: &World, old: &[Stored<Delivery>], new: &[Delivery]) -> Vec<Stored<Delivery>> {
    let lone_writes = world.faults.count(|call| call.operation == "PutItem");
    let batched = Vec::from_iter(save(world, old, new).await.into_iter().map(Option::unwrap));
    assert_eq!(lone_writes(), 0);
    let in_batch = items(world);
    let mut alone = Vec::new();
    for index in 0..2 {
        alone.extend(save(world, &batched[index..=index], &new[index..=index]).await.remove(0));
    }
    assert_eq!((in_batch.len(), alone.len(), in_batch), (2, 2, items(world)));
    alone
}

/// No step changes these fields today, so they stand in for one that a later feature adds.
#[tokio::test]
async fn a_field_that_no_step_knows_is_set_and_removed_in_a_batch_as_it_is_alone() {
    let world = World::new().await;
    let rows = two_rows(&world).await;
    let with_more = |row: &Stored<Delivery>| Delivery {
        is_single_attempt: true,
        resend_request: Some(row.event_seq.clone()),
        epoch: 7,
        wake_number: row.wake_number + 1,
        ..(**row).clone()
    };
    let rows = save_both_ways(&world, &rows, &Vec::from_iter(rows.iter().map(with_more))).await;
    assert!(items(&world).iter().all(|item| item.contains_key("once") && item.contains_key("request")));

    let with_less = |row: &Stored<Delivery>| Delivery {
        is_single_attempt: false,
        resend_request: None,
        wake_number: 2,
        ..(**row).clone()
    };
    save_both_ways(&world, &rows, &Vec::from_iter(rows.iter().map(with_less))).await;
    assert!(items(&world).iter().all(|item| !item.contains_key("once") && !item.contains_key("request")));
}

#[tokio::test]
async fn a_step_in_a_batch_wins_over_a_rescue_and_loses_to_an_earlier_step() {
    let world = World::new().await;
    let rows = two_rows(&world).await;
    let now = world.local.sender.cx.now();
    let step = Step::Reschedule { at: now, hops: 0 };
    let next = Vec::from_iter(rows.iter().map(|row| row.apply(step, now).unwrap().row));
    let rescued = Vec::from_iter(rows.iter().map(|row| row.apply(Step::Sweep, now + hours(1)).unwrap().row));
    assert!(save(&world, &rows, &rescued).await.iter().all(Option::is_some));

    assert!(save(&world, &rows, &next).await.iter().all(Option::is_some));
    assert_eq!(*world.local.sender.cx.table.reload(&next[0]).await.unwrap().unwrap(), next[0]);
    assert!(save(&world, &rows, &next).await.iter().all(Option::is_none));
}
