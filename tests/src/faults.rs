//! Makes chosen calls to the table, the queues or mail fail.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::future::{BoxFuture, OptionFuture};
use surehook_local::tap::{Call, Fault, Interference};

use crate::Gate;

type Rule = Box<dyn FnMut(Call<'_>) -> BoxFuture<'static, Option<Fault>> + Send>;

#[derive(Default)]
pub struct Faults(Mutex<Option<Rule>>);

impl Faults {
    /// The call waits for the future that `rule` returns.
    pub fn set_async(&self, rule: impl FnMut(Call<'_>) -> BoxFuture<'static, Option<Fault>> + Send + 'static) {
        *self.0.lock().unwrap() = Some(Box::new(rule));
    }

    pub fn set(&self, mut rule: impl FnMut(Call<'_>) -> Option<Fault> + Send + 'static) {
        self.set_async(move |call| Box::pin(std::future::ready(rule(call))));
    }

    /// Holds up the calls that `picks` picks, until `gate` is open.
    pub fn hold(&self, gate: &Gate, picks: impl Fn(Call<'_>) -> bool + Send + 'static) {
        let gate = gate.clone();
        self.set_async(move |call| {
            let gate = picks(call).then(|| gate.clone());
            Box::pin(async move {
                OptionFuture::from(gate.as_ref().map(Gate::opened)).await;
                None
            })
        });
    }

    /// Holds up only the first call that `picks` picks, until `gate` is open. Each later one meets `later`.
    /// The returned gate opens once that first call has come.
    pub fn hold_first(
        &self,
        gate: &Gate,
        later: Option<Fault>,
        picks: impl Fn(Call<'_>) -> bool + Send + 'static,
    ) -> Gate {
        let has_come = Gate::default();
        let mut gates = Some((has_come.clone(), gate.clone()));
        self.set_async(move |call| {
            let is_picked = picks(call);
            let gates = gates.take_if(|_| is_picked);
            Box::pin(async move {
                let Some((has_come, gate)) = gates else { return later.filter(|_| is_picked) };
                has_come.open();
                gate.opened().await;
                None
            })
        });
        has_come
    }

    /// Counts the calls that `counts` picks, from now on.
    pub fn count(&self, counts: impl Fn(Call<'_>) -> bool + Send + 'static) -> impl Fn() -> usize + 'static {
        let count = Arc::new(Mutex::new(0));
        let counted = count.clone();
        self.set(move |call| {
            *counted.lock().unwrap() += usize::from(counts(call));
            None
        });
        move || *count.lock().unwrap()
    }

    pub fn clear(&self) {
        *self.0.lock().unwrap() = None;
    }

    /// Lets `function` make `survives` writes or sends. The next meets `fault`, and every call after
    /// it fails, as if the function had died. The returned flag tells whether it came to that.
    pub fn kill(&self, function: &'static str, survives: usize, fault: Fault) -> Arc<Mutex<bool>> {
        let (died, mut left) = (Arc::new(Mutex::new(false)), survives);
        let flag = died.clone();
        self.set(move |call| {
            let mut died = died.lock().unwrap();
            if call.function != function {
                None
            } else if *died {
                Some(Fault::Before)
            } else if call.operation.contains("Get") || call.operation == "Query" {
                None
            } else {
                *died = left == 0;
                left = left.saturating_sub(1);
                died.then_some(fault)
            }
        });
        flag
    }
}

#[async_trait]
impl Interference for Faults {
    async fn before(&self, call: Call<'_>) -> Option<Fault> {
        let verdict = self.0.lock().unwrap().as_mut().map(|rule| rule(call));
        verdict?.await
    }
}
