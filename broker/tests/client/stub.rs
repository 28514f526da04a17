//! A broker on loopback that plays a script, and the client's binary aimed at it.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

/// In place of a status: the connection closes with no reply.
pub const HANG_UP: u16 = 0;

/// The start of the request line that must come next, and the reply to it.
pub type Line = (&'static str, u16, Value);

#[derive(Debug)]
pub struct Request {
    pub head: String,
    pub body: Value,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// All but those for the catalog.
    pub requests: Vec<Request>,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    #[track_caller]
    pub fn assert_fails_with(&self, text: &str) {
        assert!(self.code != 0 && self.stderr.contains(text), "{self:#?}");
    }
}

fn catalog() -> Value {
    let plan = |name, id| json!({"name": name, "id": id, "description": "A plan", "free": false});
    let mut small = plan("small", "p1");
    small["maintenance_info"] = json!({"version": "2.0.0"});
    json!({"services": [{
        "name": "clusters", "id": "s1", "description": "Clusters", "instances_retrievable": true,
        "plans": [small, plan("large", "p2")],
    }]})
}

/// Runs `eks-broker client`, and checks that it made exactly the scripted requests.
#[track_caller]
pub fn client(args: &[&str], script: impl IntoIterator<Item = Line>) -> Ran {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let script = Vec::from_iter(script);
    let requests = Arc::new(Mutex::new(Vec::new()));
    let mut replies = VecDeque::from(script.clone());
    let log = requests.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = read(&stream);
            let (_, status, body) = if request.head.starts_with("GET /v2/catalog ") {
                ("", 200, catalog())
            } else {
                log.lock().unwrap().push(request);
                replies.pop_front().unwrap_or(("", 418, json!({})))
            };
            if status != HANG_UP {
                let reply = format!("HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}");
                stream.write_all(reply.as_bytes()).unwrap();
            }
        }
    });
    let output = Command::new(env!("CARGO_BIN_EXE_eks-broker"))
        .arg("client")
        .args(args)
        .env_clear()
        .env("EKS_BROKER_URL", format!("http://{address}"))
        .env("SECURITY_USER_NAME", "user")
        .env("SECURITY_USER_PASSWORD", "pass")
        .output()
        .unwrap();
    let ran = Ran {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
        requests: std::mem::take(&mut requests.lock().unwrap()),
    };
    assert_eq!(ran.requests.len(), script.len(), "{ran:#?}");
    for (request, (expected, ..)) in ran.requests.iter().zip(script) {
        assert!(request.head.starts_with(expected), "expected {expected}: {ran:#?}");
    }
    ran
}

fn read(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head).unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    Request { head, body: serde_json::from_slice(&body).unwrap_or_default() }
}
