//! Further instances of a function, as Lambda starts them, each with a clock of its own.

use std::sync::Arc;

use surehook_sender::Sender;
use surehook_sender::egress::Egress;
use surehook_service::context::Context;
use surehook_store::clock::Clock;
use surehook_store::guard::Guard;
use surehook_sweeper::Sweeper;

use crate::{Time, World};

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
    pub fn another_sender(&self, skew: i64) -> Sender {
        let (first, options) = (&self.local.sender, &self.setup.options);
        let guard = Guard { rules: options.settings.url_rules(), resolver: options.resolver.clone() };
        let egress = Egress::new(guard, &options.egress).unwrap();
        Sender { cx: skewed(&first.cx, skew), keyring: first.keyring.clone(), transport: Box::new(egress) }
    }

    pub fn another_sweeper(&self, skew: i64) -> Sweeper {
        Sweeper { cx: skewed(&self.local.sweeper.cx, skew), mailer: self.local.sweeper.mailer.clone() }
    }
}
