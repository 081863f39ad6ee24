//! The receiving side's part in a run: a vendor that sends, a stranger, and a developer who replays.

use std::sync::Mutex;

use serde_json::json;

use crate::{SECRET, World, body_of, each, minutes, noise, text};

#[derive(Default)]
pub(super) struct Webhooks {
    /// Those that the receiver answered 200 to, and the rest.
    received: Mutex<Vec<u64>>,
    refused: Mutex<Vec<u64>>,
}

/// Some fit no message, and some of those take several items.
fn body(number: u64) -> Vec<u8> {
    match number % 6 {
        1 => noise(800_000 + number as usize),
        4 => number.to_string().repeat(1 << 20).into(),
        _ => number.to_string().into(),
    }
}

impl Webhooks {
    /// The vendor repeats what was not answered, and sends a `new` one.
    pub(super) async fn send(&self, world: &World, new: Option<u64>) {
        let numbers = std::mem::take(&mut *self.refused.lock().unwrap()).into_iter().chain(new);
        let deliver = async |number: u64| {
            let reply = world.deliver("upstream", SECRET, &number.to_string(), body(number)).await;
            if reply.status == 200 { &self.received } else { &self.refused }.lock().unwrap().push(number);
        };
        let replay = format!("/v1/sources/upstream/events/{}/replay", new.unwrap_or(1));
        let (_, forged, _) = tokio::join!(
            futures::future::join_all(numbers.map(deliver)),
            world.deliver("upstream", "whsec_d3Jvbmc=", "forged", "{}"),
            world.post(&replay, json!({})),
        );
        assert_eq!(forged.status, 401);
    }

    /// Call once the faults have stopped. `is_calm` if there never were any.
    pub(super) async fn judge(&self, world: &World, is_calm: bool) {
        let queued = world.work_ids().await;
        let lost = self.received.lock().unwrap().iter().copied().find(|number| !queued.contains(&number.to_string()));
        assert_eq!(lost, None, "the receiver answered 200, and lost it");
        world.advance(minutes(1)).await;
        self.send(world, None).await;
        assert_eq!(*self.refused.lock().unwrap(), [0; 0], "the receiver goes on refusing");

        let (mut work, log) = (world.work().await, world.list("/v1/sources/upstream/events").await);
        for id in each(&log, "eventId") {
            assert!(each(&work, "eventId").contains(&id), "{id} is in the log, and was not handed on");
        }
        if is_calm {
            let firsts = work.iter().filter(|message| message["replayed"].is_null()).count();
            let mut received = self.received.lock().unwrap().clone();
            received.sort();
            received.dedup();
            assert_eq!([firsts, log.len()], [received.len(); 2], "each is handed on and logged once");
        }
        for id in each(&log, "eventId") {
            work.push(world.get(&format!("/v1/sources/upstream/events/{id}")).await.expect(200));
        }
        for message in work {
            let id = text(&message["eventId"]);
            assert!(body_of(&message).await == body(id.parse().unwrap()), "the body of {id} is not whole");
        }
    }
}
