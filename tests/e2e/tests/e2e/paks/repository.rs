//! `pak build`, against a chart repository on loopback.

use std::fs;

use eks_broker_e2e::{Process, Scratch, assert_mentions, isolated, run};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{pak, pak_command, stand_ins};

const SERVER: &str = "
import http.server, ssl
server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('cert.pem', 'key.pem')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
";

#[test]
fn a_build_pulls_each_chart_and_holds_it_to_its_digest() {
    let team = Scratch::new("author");
    let site = Scratch::new("charts");
    pak(team.path(), "init").succeeds();
    let pins = pak(team.path(), "info --json").succeeds().json();
    let pins = pins["charts"].as_array().unwrap();
    let text = |pin: &Value, field: &str| pin[field].as_str().unwrap().to_owned();

    let in_site = |program| {
        let mut command = isolated(program);
        command.current_dir(site.path()).env("HOME", site.path());
        command
    };
    let charts = pins.iter().map(|pin| stand_ins().join(text(pin, "name")));
    run(in_site("helm").arg("package").args(charts)).succeeds();
    run(in_site("helm").args(["repo", "index", "."])).succeeds();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(site.join("cert.pem"), identity.cert.pem()).unwrap();
    fs::write(site.join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    let mut server = Process::spawn(in_site("python3").args(["-c", SERVER]), site.join("log"));
    let port: u16 =
        server.wait_until("its port", |server| server.log().split_once('\n')?.0.parse().ok());

    let published = |pin: &Value| {
        let file = format!("{}-{}.tgz", text(pin, "name"), text(pin, "version"));
        let digest = Sha256::digest(fs::read(site.join(&file)).unwrap());
        format!("sha256:{}", hex::encode(digest))
    };
    // Every pin leads to loopback, and the first has this digest.
    let build = |digest: &str| {
        let repository = format!("https://127.0.0.1:{port}");
        let entry = |pin: &Value| json!({"repository": repository, "version": pin["version"]});
        let mut charts = Map::from_iter(pins.iter().map(|pin| (text(pin, "name"), entry(pin))));
        charts[&text(&pins[0], "name")]["digest"] = digest.into();
        let manifest = json!({
            "packversion": 1, "name": "team", "version": "1",
            "service_definitions": ["service.yml"], "charts": charts,
        });
        fs::write(team.join("manifest.yml"), manifest.to_string()).unwrap();
        run(pak_command(team.path(), "build").env("SSL_CERT_FILE", site.join("cert.pem")))
    };
    let right = published(&pins[0]);
    let wrong = published(&pins[1]);
    assert_mentions(&build(&wrong).exits(1).stderr, &[&right, &wrong]);
    assert!(!team.join("team-1.pak").exists());

    build(&right).succeeds();
    let built = pak(team.path(), "info team-1.pak --json").succeeds().json();
    assert_eq!(built["charts"].as_array().unwrap().len(), pins.len());
    for chart in built["charts"].as_array().unwrap() {
        assert_eq!(chart["digest"], published(chart));
    }

    server.kill();
    let bytes = fs::read(team.join("team-1.pak")).unwrap();
    assert_mentions(&build(&right).exits(1).stderr, &["cannot be fetched"]);
    assert!(bytes == fs::read(team.join("team-1.pak")).unwrap());
}
