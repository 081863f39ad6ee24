//! The sender's own binary, under stand-ins for Lambda's runtime API and for AWS.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::HeaderMap;
use axum::routing::{get, post};
use surehook_tests::*;
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::sync::mpsc::unbounded_channel;

use crate::dev::{binary, memory};
use crate::engine;
use crate::load::{Load, Payload, Publishing, percentile};

pub async fn run() {
    let world = World::new().await;
    let (hook, data) = (world.subscribe(200).await, &world.setup.options.data);
    world.pause_sender(true);
    Load { payload: Payload::Bytes(256 * 1024), ..Load::new(Publishing::Singly, 10) }.publish(&world).await;
    let batch = Arc::new(Mutex::new(Some(json!(sqs_event(&world.purge_queues())).to_string())));

    let (ready, mut readies) = unbounded_channel();
    let next = async move || {
        ready.send(Instant::now()).unwrap();
        let Some(batch) = batch.lock().unwrap().take() else { return std::future::pending().await };
        ([("lambda-runtime-aws-request-id", "1"), ("lambda-runtime-deadline-ms", "99999999999999")], batch)
    };
    let keys: Value = serde_json::from_slice(&std::fs::read(data.join("keys.json")).unwrap()).unwrap();
    let table = engine::open(&data.join("table.sqlite"));
    let aws = async move |headers: HeaderMap, body: String| match headers["x-amz-target"]
        .to_str()
        .unwrap()
        .split_once('.')
        .unwrap()
        .1
    {
        "GetSecretValue" => json!({"SecretString": keys["encryptionKey"]}).to_string(),
        operation => engine::call(&table, operation, &body),
    };
    let app = Router::new()
        .route("/2018-06-01/runtime/invocation/next", get(next))
        .route("/", post(aws))
        .fallback(async || "");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, app.layer(DefaultBodyLimit::disable())).into_future());

    let mut is_ready =
        async || tokio::time::timeout(seconds(30), readies.recv()).await.expect("the sender asks for work").unwrap();
    let log = data.join("sender.log");
    let sender = start(&address, std::fs::File::create(&log).unwrap().into());
    is_ready().await;
    is_ready().await;
    assert_eq!(hook.log_of("delivered").await.len(), 10);
    let mut start_ms = Vec::new();
    for _ in 0..11 {
        let (began, _sender) = (Instant::now(), start(&address, Stdio::null()));
        start_ms.push((is_ready().await - began).as_secs_f64() * 1000.0);
    }
    let zip = data.join("sender.zip");
    assert!(
        Command::new("python3")
            .args(["-m", "zipfile", "-c"])
            .args([&zip, &binary("surehook-sender")])
            .status()
            .await
            .unwrap()
            .success()
    );
    println!(
        "the sender: {:.2} MB zipped, {:.0} ms from start to ready, {:.0} MB resident at most with ten payloads of 256 KiB",
        zip.metadata().unwrap().len() as f64 / 1e6,
        percentile(&mut start_ms, 0.5),
        memory(&sender, "VmHWM:")
    );
    let log = std::fs::read_to_string(log).unwrap();
    let bytes = |word: &str| log.lines().find(|line| line.contains(word)).unwrap().len();
    println!("it logs {} B an attempt, and {} B of metrics for ten", bytes("delivery"), bytes("_aws"));
}

fn start(address: &str, log: Stdio) -> Child {
    let url = format!("http://{address}");
    let environment = [
        ("AWS_LAMBDA_RUNTIME_API", address),
        ("AWS_LAMBDA_FUNCTION_NAME", "sender"),
        ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
        ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ("AWS_ENDPOINT_URL", &url),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("SUREHOOK_STACK", "bench"),
        ("SUREHOOK_TABLE", "surehook"),
        ("SUREHOOK_QUEUE_URL", &url),
        ("SUREHOOK_RETRY_QUEUE_URL", &url),
        ("SUREHOOK_ENCRYPTION_KEY_SECRET", "key"),
        ("SUREHOOK_ALLOW_LOOPBACK", "true"),
    ];
    Command::new(binary("surehook-sender"))
        .env_clear()
        .envs(environment)
        .stdout(log)
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}
