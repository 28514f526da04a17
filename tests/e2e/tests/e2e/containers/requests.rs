//! What a request meets between a client and an app.

use std::time::{Duration, Instant};
use std::{fs, thread};

use eks_broker_e2e::{Curl, Kubectl, Scratch, assert_mentions, repository};

use crate::ingress_rules::Ingress;

/// An exit status of curl's.
pub const NO_SUCH_HOST: i32 = 6;

/// Gives its URL, once that answers.
pub fn deploy_echo(tenant: &Kubectl, curl: &Curl, host: &str) -> String {
    let app = fs::read_to_string(repository().join("tests/e2e/fixtures/echo.yml")).unwrap();
    tenant.apply_with("", &app).succeeds();
    Ingress::new(host).create(tenant);
    let url = format!("https://{host}/cgi-bin/echo");
    curl.wait_for_status("200", &url);
    url
}

/// It keeps moving, for longer than the minute that Traefik gives a request by default.
pub fn with_a_slow_upload(curl: &Curl, url: &str, meanwhile: impl FnOnce()) {
    let scratch = Scratch::new("upload");
    let file = scratch.join("body");
    fs::write(&file, vec![b'x'; 7_000_000]).unwrap();
    thread::scope(|scope| {
        let upload = scope.spawn(|| {
            let start = Instant::now();
            let body = format!("--data-binary @{}", file.display());
            let seen = curl.text(&format!("--limit-rate 100000 {body} {url}"));
            (seen, start.elapsed())
        });
        meanwhile();
        let (seen, lasted) = upload.join().unwrap();
        assert_mentions(&seen, &["7000000 bytes"]);
        assert!(lasted > Duration::from_mins(1), "too quick to tell");
    });
}

pub fn assert_http_is_redirected(curl: &Curl, url: &str) {
    let plain = url.replace("https:", "http:");
    for (method, status) in [("GET", 301), ("POST", 308)] {
        let shown = "-o /dev/null -w %{http_code},%{redirect_url}";
        let seen = curl.text(&format!("{shown} -X {method} {plain}?a=b"));
        assert_eq!(seen, format!("{status},{url}?a=b"));
    }
    assert_mentions(&curl.text(&format!("--location {plain}")), &["0 bytes"]);
}

pub fn assert_hsts_is_sent(curl: &Curl, url: &str) {
    let header = "Strict-Transport-Security: max-age=31536000; includeSubDomains";
    assert_mentions(&curl.text(&format!("--include {url}")), &[header]);
}

pub fn assert_the_app_learns_who_calls(curl: &Curl, url: &str) {
    let claims = ["X-Forwarded-For", "X-Real-IP", "Forwarded", "Proxy"];
    let claims = claims.map(|header| format!("-H {header}:192.0.2.99")).join(" ");
    let seen = curl.text(&format!("--interface 198.51.100.9 {claims} {url}"));
    let expected = [
        "HTTP_X_FORWARDED_FOR=198.51.100.9\n",
        "HTTP_X_REAL_IP=198.51.100.9\n",
        "HTTP_X_FORWARDED_PROTO=https\n",
        "HTTP_X_FORWARDED_PORT=443\n",
    ];
    assert_mentions(&seen, &expected);
    assert!(!seen.contains("192.0.2.99"), "{seen}");
}

pub fn assert_only_these_get_in(curl: &Curl, domain: &str, inside: &str, outside: &str) {
    for (scheme, status) in [("https", "200"), ("http", "301")] {
        let from =
            |client| curl.statuses(&format!("--interface {client} {scheme}://hello.{domain}"));
        assert_eq!(from(inside), [status]);
        assert_eq!(from(outside), ["000"]);
    }
}
