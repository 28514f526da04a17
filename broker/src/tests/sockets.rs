//! What only a real connection shows.

use std::net::{SocketAddr, TcpListener};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::cloud::Act;
use super::*;
use crate::http::{Listener, listen};
use crate::model::Kind::Bind;

/// Another test may take a port between our finding it free and the server's binding it.
async fn serve(broker: &Broker) -> SocketAddr {
    eventually("a free port", async || {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        tokio::spawn(listen(Listener { address, tls: None }, broker.api.clone()).ok()?);
        Some(address)
    })
    .await
}

fn put(resource: &str, rest: &str) -> String {
    format!(
        "PUT {} HTTP/1.1\r\nHost: broker\r\nAuthorization: Basic {}\r\nX-Broker-API-Version: 2.17\r\n{rest}",
        uri(resource, true),
        STANDARD.encode("user:first")
    )
}

async fn send(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

#[tokio::test]
async fn a_client_that_never_finishes_is_refused_and_disconnected() {
    let broker = Broker::start().await;
    let address = serve(&broker).await;
    let chunked = "Transfer-Encoding: chunked\r\n\r\n";
    let cases = [
        ("GET /live HTTP/1.1\r\nHo".to_owned(), 408),
        ("GET /live HTTP/1.1\r\nHost: broker\r\n\r\nGET /live HTTP/1.1\r\nHo".to_owned(), 408),
        (put("a", "Content-Length: 50\r\n\r\n{"), 408),
        (put("a", &format!("{chunked}1\r\n{{\r\n")), 408),
        (put("a", "Content-Length: 1048577\r\n\r\n"), 413),
        (put("a", &format!("{chunked}100001\r\n{}\r\n", " ".repeat(0x100001))), 413),
        (format!("PUT /v2/catalog HTTP/1.1\r\nHost: broker\r\n{chunked}1\r\n{{\r\n"), 401),
    ];
    futures::future::join_all(cases.iter().enumerate().map(async |(case, (text, status))| {
        let mut stream = send(address, text).await;
        let mut reply = String::new();
        let closed =
            tokio::time::timeout(Duration::from_secs(90), stream.read_to_string(&mut reply)).await;
        assert!(
            closed.is_ok() && reply.contains(&format!("HTTP/1.1 {status}")),
            "case {case}: {reply}"
        );
    }))
    .await;
}

#[tokio::test]
async fn a_bind_whose_client_hangs_up_leaves_no_token() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker.cloud.will(Bind, "a", Act::Hang);
    let key = "a/service_bindings/key";
    let body = json!({ "service_id": SERVICE, "plan_id": PLAN }).to_string();
    let request = put(key, &format!("Content-Length: {}\r\n\r\n{body}", body.len()));
    let stream = send(serve(&broker).await, &request).await;
    until("the token", || !broker.cloud.world().tokens.is_empty()).await;
    drop(stream);
    broker.ends(key, "failed").await;
    until("the revocation", || broker.cloud.world().tokens.is_empty()).await;
}
