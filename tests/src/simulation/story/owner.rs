//! An endpoint's owner on the dashboard. Each button is clicked twice at once, and reloaded until it has worked.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::join_all;
use rand::RngExt;
use serde_json::json;

use crate::simulation::mix::Random;
use crate::simulation::stack::Stack;
use crate::simulation::story::on_call::OnCall;
use crate::simulation::story::{Racer, is_unanswered};
use crate::{Browser, Form, Hook, each, hours, text};

const ACCOUNT: &str = "owner";
const PAGE: &str = "/portal/webhooks/shop";
const RECOVER: &str = "Recover";

pub(super) struct Owner {
    browser: Browser,
    hook: Hook,
    /// The events that a 202 was given for.
    accepted: Mutex<BTreeSet<String>>,
    arrived: Arc<Mutex<BTreeSet<String>>>,
    /// Forms that have not been answered yet.
    unanswered: Mutex<Vec<(Form, String)>>,
    /// The description of each subscription that was saved. Each is its form's own.
    saved: Mutex<BTreeSet<String>>,
}

impl Owner {
    pub(super) async fn new(stack: &Stack) -> Self {
        let hook = stack
            .other_account(ACCOUNT)
            .await
            .subscribe_with(stack.cloud.endpoint(200).await, json!({"id": "shop"}))
            .await;
        let policy = json!({"retryDelays": [60], "keepFinished": 3, "disableAfter": 99_999_999});
        stack.put(&format!("/v1/accounts/{ACCOUNT}"), json!({"policy": policy})).await.expect(200);
        let browser = stack.sign_in(ACCOUNT, json!({"lifetimeSeconds": 604_800})).await;
        let (accepted, arrived, unanswered, saved) = Default::default();
        let owner = Self { browser, hook, accepted, arrived, unanswered, saved };
        owner.answer(200);
        owner
    }

    pub(super) fn act<'a>(&'a self, stack: &'a Stack, random: &mut Random) -> Racer<'a> {
        let (step, name) = (random.random_range(0..10), format!("o{}", random.random::<u32>()));
        let again = std::mem::take(&mut *self.unanswered.lock().unwrap());
        async move {
            let click = async {
                match step {
                    0..2 => self.click(&format!("{PAGE}/pause"), "Pause", "").await,
                    2..4 => self.click(PAGE, "Re-enable", "").await,
                    4..6 => self.click(PAGE, RECOVER, "").await,
                    6 => self.click("/portal/new", "Save", &name).await,
                    7 => self.answer(503),
                    8 => self.answer(200),
                    _ => _ = stack.put("/v1/admin/branding", json!({"name": name})).await,
                }
            };
            let publish = async {
                let event = json!({"account": ACCOUNT, "type": "a", "id": name, "data": {}});
                if stack.post("/v1/events", event).await.status == 202 {
                    self.accepted.lock().unwrap().insert(name.clone());
                }
            };
            tokio::join!(click, publish, join_all(again.into_iter().map(|(form, name)| self.send(form, name))));
        }
        .boxed_local()
    }

    /// Has the endpoint answer so from now on.
    fn answer(&self, status: u16) {
        let arrived = self.arrived.clone();
        self.hook.script(move |request| {
            arrived.lock().unwrap().extend((status == 200).then(|| request.header("webhook-id").to_owned()));
            status.into()
        });
    }

    async fn click(&self, path: &str, button: &str, name: &str) {
        if let Some(form) = self.browser.get(path).await.form(button) {
            self.send(form, name.to_owned()).await;
        }
    }

    async fn send(&self, form: Form, name: String) {
        let typed = [("url", "http://127.0.0.1:9/"), ("events", "none"), ("another", "on"), ("description", &name)];
        let replies = join_all((0..2).map(|_| self.browser.send_form(&form, &typed))).await;
        let secrets: BTreeSet<String> =
            replies.iter().filter_map(|reply| Some(reply.words().split_once("whsec_")?.1[..44].to_owned())).collect();
        assert!(secrets.len() <= 1, "a double click showed two secrets");
        self.saved.lock().unwrap().extend(secrets.first().map(|_| name.clone()));
        if is_unanswered(replies[1].status) {
            self.unanswered.lock().unwrap().push((form, name));
        }
    }

    /// Call once the faults have stopped. The page alone must bring all that the endpoint never got.
    pub(super) async fn judge(&self, stack: &Stack, on_call: &OnCall) {
        self.answer(200);
        for button in ["Re-enable", RECOVER] {
            self.click(PAGE, button, "").await;
        }
        stack.advance(hours(1)).await;
        let nothing = json!({"missing": 0, "waiting": 0, "complete": true});
        assert_eq!(self.hook.missing().await, nothing, "something is still missing after a recovery");
        let got = self.arrived.lock().unwrap().clone();
        for id in self.accepted.lock().unwrap().iter().filter(|id| !on_call.may_have_canceled(id)) {
            assert!(got.contains(id), "{id} was missing, and the dashboard did not bring it");
        }
        let all = self.hook.api.list("/v1/webhooks").await;
        let made: Vec<_> = all.into_iter().filter(|one| text(&one["id"]) != "shop").collect();
        let (names, saved) = (each(&made, "description"), self.saved.lock().unwrap());
        assert_eq!(names.len(), BTreeSet::from_iter(&names).len(), "a form made two subscriptions");
        assert!(saved.iter().all(|name| names.contains(&name.as_str())), "a saved subscription is missing");
    }
}
