//! What bounds the rate: a bare signed `reqwest` loop, and the embedded database alone.

use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use futures::StreamExt;
use futures::future::join_all;
use surehook_core::render::signing::Credentials;
use surehook_core::value::brand::Brand;
use surehook_tests::*;

use crate::dev::Build;
use crate::load::{Load, Payload, Publishing, percentile};
use crate::{cost, engine};

const DELIVERIES: usize = 5000;
const RUNS: usize = 5;

pub(crate) async fn run() {
    println!("a bare signed reqwest loop, on one thread with its endpoint: {:.0} a second", bare_loop().await);
    for fan_out in [1, 5] {
        let load = Load::new(Publishing::Batched, DELIVERIES / fan_out);
        let (mut alone, mut whole, mut cpu) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..RUNS {
            alone.push(database_alone(load, fan_out).await);
            let measured = cost::measure(Build::Today, load, fan_out, false).await;
            whole.push(measured.arrivals.per_second);
            cpu.push(measured.used.cpu_seconds * 1000.0);
        }
        let [alone, whole, cpu] = [alone, whole, cpu].map(|mut runs| percentile(&mut runs, 0.5));
        println!(
            "fan-out {fan_out}: the database alone {alone:.0} a second, surehook dev {whole:.0}, which is {:.0}%, with {cpu:.2} ms of the functions' CPU each",
            100.0 * whole / alone
        );
    }
}

async fn bare_loop() -> f64 {
    let (endpoint, body) = (Endpoint::answering(200).await, Payload::Bytes(1000).make(0));
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let credentials = Credentials { secret: SECRET.parse().unwrap(), retired: Vec::new(), headers: Default::default() };
    let post = async |n: usize| {
        let (id, now) = (format!("e{n}").parse().unwrap(), Time::from(SystemTime::now()));
        let signed = credentials.sign(&Brand::default(), &id, body.as_bytes(), now.unix_seconds(), now);
        let request =
            signed.into_iter().fold(http.post(endpoint.url()), |request, (name, value)| request.header(name, value));
        request.body(body.clone()).send().await.unwrap().error_for_status().unwrap();
    };
    let began = Instant::now();
    futures::stream::iter(0..DELIVERIES).for_each_concurrent(32, post).await;
    DELIVERIES as f64 / began.elapsed().as_secs_f64()
}

/// Records the calls of `load`, then times them on a copy of the table as it was before.
async fn database_alone(load: Load, fan_out: usize) -> f64 {
    let world = World::new().await;
    let _hooks = join_all((0..fan_out).map(|_| world.subscribe(200))).await;
    let (data, calls) = (&world.setup.options.data, Arc::new(Mutex::new(Vec::new())));
    engine::open(&data.join("table.sqlite")).vacuum_into(data.join("copy.sqlite").to_str().unwrap()).unwrap();
    let noted = calls.clone();
    world.faults.set(move |call| {
        let is_for_the_table = call.operation != "SendMessageBatch";
        noted.lock().unwrap().extend(is_for_the_table.then(|| (call.operation.to_owned(), call.body.to_owned())));
        None
    });
    load.publish(&world).await;
    world.settle().await;

    let (copy, began) = (engine::open(&data.join("copy.sqlite")), Instant::now());
    let flusher = surehook_local::database::flusher::Flusher::start(&data.join("copy.sqlite")).unwrap();
    for (operation, body) in calls.lock().unwrap().iter() {
        engine::call(&copy, operation, body);
        flusher.nudge();
    }
    DELIVERIES as f64 / began.elapsed().as_secs_f64()
}
