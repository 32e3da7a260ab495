//! Whole programs, whose instructions are counted.
//!
//! They are a library so that every allocator runs the same machine code. In the allocator's own
//! crate, the compiler's other choices move the counts by as much as the profilers do.

use axum::extract::{Path, Request};
use axum::middleware::{Next, from_fn};
use axum::{Json, Router, routing::post};
use serde_json::{Value, json};
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

fn record(id: usize) -> Value {
    json!({
        "id": id,
        "name": format!("customer {id}"),
        "email": format!("customer{id}@example.com"),
        "active": id.is_multiple_of(3),
        "score": id as f64 * 0.37,
        "tags": ["new", "retail", format!("region-{}", id % 12)],
        "address": { "street": format!("{id} Main Street"), "city": "Springfield", "zip": 10_000 + id },
    })
}

/// Parses and prints 2,000 records.
pub fn serde_json(rounds: usize) {
    let text = Value::from_iter((0..2000).map(record)).to_string();
    for _ in 0..rounds {
        let records: Value = serde_json::from_str(black_box(&text)).unwrap();
        black_box(serde_json::to_string(&records).unwrap());
    }
}

/// Parses the first 390 kB of gc-tracer's own source, in whole files.
pub fn syn(rounds: usize) {
    let mut paths = vec![PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../../src"))];
    let (mut sources, mut bytes) = (Vec::new(), 0);
    while let Some(path) = paths.pop().filter(|_| bytes < 390_000) {
        if let Ok(entries) = path.read_dir() {
            paths.extend(entries.map(|entry| entry.unwrap().path()));
            paths.sort();
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = std::fs::read_to_string(path).unwrap();
            bytes += source.len();
            sources.push(source);
        }
    }
    for _ in 0..rounds {
        black_box(Vec::from_iter(sources.iter().map(|source| syn::parse_file(source).unwrap())));
    }
}

/// Answers JSON requests through 20 layers, on one loopback connection.
pub fn axum(requests: usize) {
    let answer = |Path(id): Path<usize>, Json(order): Json<Value>| async move {
        Json(json!({ "order": order, "customer": record(id) }))
    };
    let mut app = Router::new().route("/orders/{id}", post(answer));
    for _ in 0..20 {
        app = app.layer(from_fn(|request: Request, next: Next| next.run(request)));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let mut client = BufReader::new(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, app).await }));

    let body = record(7).to_string();
    let request = format!(
        "POST /orders/42 HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    );
    let (mut head, mut response) = (String::new(), [0; 4096]);
    for _ in 0..requests {
        client.get_mut().write_all(request.as_bytes()).unwrap();
        head.clear();
        while client.read_line(&mut head).unwrap() > "\r\n".len() {}
        assert!(head.starts_with("HTTP/1.1 200"));
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        client.read_exact(&mut response[..length.parse().unwrap()]).unwrap();
    }
}
