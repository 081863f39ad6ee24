//! Further instances of a function, as Lambda starts them, each with a clock of its own.

use std::sync::Arc;

use axum::Router;
use futures::FutureExt;
use surehook_api_base::state::Api;
use surehook_sender::Sender;
use surehook_sender::egress::Egress;
use surehook_service::context::Context;
use surehook_store::clock::Clock;
use surehook_store::guard::Guard;
use surehook_store::keyring::Keyring;
use surehook_store::secret_source::KeyList;
use surehook_sweeper::Sweeper;

use crate::client::answer;
use crate::{ADMIN_KEY, Client, Time, World};

struct Skewed(Arc<dyn Clock>, i64);

impl Clock for Skewed {
    fn now(&self) -> Time {
        Time::from_millis(self.0.now().millis().saturating_add_signed(self.1 * 1000))
    }

    fn unmoved(&self) -> Time {
        self.0.unmoved()
    }
}

pub fn skewed(cx: &Context, seconds: i64) -> Context {
    Context {
        table: cx.table.with_own_pool(),
        caches: Default::default(),
        clock: Arc::new(Skewed(cx.clock.clone(), seconds)),
        ..cx.clone()
    }
}

impl World {
    fn guard(&self) -> Guard {
        let options = &self.setup.options;
        Guard { rules: options.settings.url_rules(), resolver: options.resolver.clone() }
    }

    pub fn another_router(&self) -> Router {
        self.another_router_reading(|secret| secret)
    }

    fn another_router_reading(&self, through: impl Fn(KeyList) -> KeyList) -> Router {
        let sender = &self.local.sender;
        let api = Api {
            cx: skewed(&sender.cx, 0),
            guard: self.guard(),
            keyring: Keyring(through(sender.keyring.0.clone())),
            admin_keys: through(KeyList::fixed(ADMIN_KEY)),
            publish_keys: through(KeyList::fixed(&self.local.publish_key)),
            receiver: Some(self.local.receiver.clone()),
        };
        surehook_api::router::router(api, Router::new())
    }

    /// A client of another instance of the API, without a key.
    pub fn another_api(&self) -> Client {
        self.another_api_reading(|secret| secret)
    }

    /// The same, where the instance reads each of its secrets through what `through` makes of it.
    pub fn another_api_reading(&self, through: impl Fn(KeyList) -> KeyList) -> Client {
        let router = self.another_router_reading(through);
        Client::direct(&self.url, Arc::new(move |request| answer(router.clone(), request).boxed()))
    }

    pub fn another_sender(&self, skew: i64) -> Sender {
        let first = &self.local.sender;
        let egress = Egress::new(self.guard(), &self.setup.options.egress).unwrap();
        Sender { cx: skewed(&first.cx, skew), keyring: first.keyring.clone(), transport: Box::new(egress) }
    }

    pub fn another_sweeper(&self, skew: i64) -> Sweeper {
        Sweeper { cx: skewed(&self.local.sweeper.cx, skew), mailer: self.local.sweeper.mailer.clone() }
    }
}
