//! Metrics, gathered over an invocation and logged as one line of CloudWatch's embedded format.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use surehook_core::value::time::Time;

/// The most values that the embedded format takes for one metric.
const MAX_SAMPLES: usize = 100;

#[derive(Default)]
struct Gathered {
    counts: BTreeMap<&'static str, i64>,
    times: BTreeMap<&'static str, Vec<u64>>,
}

/// The metrics of the current invocation. Clones share them.
#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<Gathered>>);

impl Metrics {
    /// Adds `count` to the metric `name`. A count of zero is not reported.
    pub fn count(&self, name: &'static str, count: u64) {
        self.add(name, count as i64);
    }

    /// Adds `count`, which may be negative, to the metric `name`. A count of zero is not reported.
    pub fn add(&self, name: &'static str, count: i64) {
        if count != 0 {
            *self.0.lock().expect("never poisoned").counts.entry(name).or_default() += count;
        }
    }

    /// Sets the metric `name` to `count`, and reports it even if it is zero.
    pub fn gauge(&self, name: &'static str, count: usize) {
        self.0.lock().expect("never poisoned").counts.insert(name, count as i64);
    }

    /// Records a sample of the metric `name`. Samples beyond the format's limit are dropped.
    pub fn time(&self, name: &'static str, duration: Duration) {
        let mut gathered = self.0.lock().expect("never poisoned");
        let samples = gathered.times.entry(name).or_default();
        if samples.len() < MAX_SAMPLES {
            samples.push(duration.as_millis() as u64);
        }
    }

    /// Returns the log line for all that was gathered since the last call, or `None` if nothing was. `Stack` is the
    /// only dimension, because each combination of dimensions is billed.
    pub fn take(&self, stack: &str, now: Time) -> Option<Value> {
        let Gathered { counts, times } = std::mem::take(&mut *self.0.lock().expect("never poisoned"));
        let counts = counts.into_iter().map(|(name, count)| (name, "Count", json!(count)));
        let times = times.into_iter().map(|(name, samples)| (name, "Milliseconds", json!(samples)));

        let mut line = json!({"Stack": stack});
        let mut listed = Vec::new();
        for (name, unit, value) in counts.chain(times) {
            line[name] = value;
            listed.push(json!({"Name": name, "Unit": unit}));
        }
        if listed.is_empty() {
            return None;
        }

        let directive = json!({"Namespace": "Surehook", "Dimensions": [["Stack"]], "Metrics": listed});
        line["_aws"] = json!({"Timestamp": now.millis(), "CloudWatchMetrics": [directive]});
        Some(line)
    }
}
