//! Which annotations of an Ingress take effect here, and which must not be ignored in silence.

use eks_broker_catalog::{ClusterSpec, IpFamily, Safeguard};

use super::host_policies::on_ingresses;
use crate::components::dns::external_dns::EXTERNAL_DNS;
use crate::components::kube::Object;
use crate::components::kube::admission::Policy;

pub(crate) const NGINX: &str = "nginx.ingress.kubernetes.io/";

/// What Traefik 3.7 reads (`IngressConfig` in its ingress-nginx provider), less snippets and
/// ModSecurity, which are off, what needs the client's TLS, which ends at the load balancer, and
/// `affinity-canary-behavior`, which it reads and never uses.
const SUPPORTED: &str = "\
    affinity allowlist-source-range app-root auth-method auth-realm \
    auth-response-headers auth-secret auth-secret-type auth-signin auth-type auth-url \
    backend-protocol canary canary-by-cookie canary-by-header canary-by-header-pattern \
    canary-by-header-value canary-weight canary-weight-total client-body-buffer-size \
    cors-allow-credentials cors-allow-headers cors-allow-methods cors-allow-origin \
    cors-expose-headers cors-max-age custom-headers custom-http-errors default-backend \
    enable-access-log enable-cors enable-global-auth force-ssl-redirect from-to-www-redirect \
    limit-burst-multiplier limit-connections limit-rpm limit-rps permanent-redirect \
    permanent-redirect-code proxy-body-size proxy-buffer-size proxy-buffering \
    proxy-buffers-number proxy-connect-timeout proxy-http-version proxy-max-temp-file-size \
    proxy-next-upstream proxy-next-upstream-timeout proxy-next-upstream-tries proxy-read-timeout \
    proxy-request-buffering proxy-send-timeout proxy-ssl-name proxy-ssl-secret \
    proxy-ssl-server-name proxy-ssl-verify rewrite-target server-alias service-upstream \
    session-cookie-domain session-cookie-expires session-cookie-max-age session-cookie-name \
    session-cookie-path session-cookie-samesite session-cookie-secure ssl-redirect \
    temporal-redirect temporal-redirect-code upstream-hash-by upstream-vhost use-regex \
    whitelist-source-range x-forwarded-prefix";

/// Keys that are meant for one ingress controller or another.
const FOR_A_CONTROLLER: &str = r"(^|\.)(ingress\.kubernetes\.io|nginx\.org|nginx\.com)/";
/// Matching words, not whole names, catches a misspelt allow list too.
const CONTROLS_ACCESS: &str = "/.*(auth|jwt|satisfy|whitelist|allowlist|denylist|blacklist|\
    source-range|cidrs|rate-limit|snippet|modsecurity|owasp|waf|passthrough|middlewares|priority|\
    tls.options)";
/// These only tune a check that is made without them.
const TUNES_ACCESS: &str =
    "/auth-(cache-|keepalive|always-set-cookie|request-redirect|signin-redirect-param)";

pub(crate) fn policies(spec: &ClusterSpec) -> Vec<Object> {
    let mut refusals = refusals();
    let mut warnings = warnings(spec.ip_family);
    if spec.has(Safeguard::TenantFence) {
        refusals = with_small_buffers(with_access_logs(refusals));
        warnings = with_missing_partners(warnings);
    }
    refusals.deny().into_iter().chain(warnings.warn()).collect()
}

/// Traefik takes any other value for false.
fn with_access_logs(refusals: Policy) -> Policy {
    refusals.require(
        format!(
            "variables.annotations[?'{NGINX}enable-access-log'].orValue('true').lowerAscii() \
             == 'true'"
        ),
        "Every request is logged here. Remove the annotation enable-access-log.",
    )
}

/// CEL for an nginx annotation's value, or an empty one.
fn value(key: &str) -> String {
    format!("variables.annotations[?'{NGINX}{key}'].orValue('')")
}

/// Each request in flight has these in Traefik's memory.
fn with_small_buffers(refusals: Policy) -> Policy {
    let at_most_1m =
        |key| format!("{}.matches('^([0-9]{{0,6}}|([0-9]{{1,3}}|1024)[kK]|1[mM])$')", value(key));
    refusals
        .require(
            format!(
                "{} != 'on' || {}",
                value("proxy-request-buffering"),
                at_most_1m("client-body-buffer-size")
            ),
            "client-body-buffer-size may be up to 1m. A larger body is buffered on disk.",
        )
        .require(
            format!(
                "{} != 'on' || {} && {}.matches('^([0-9]?|1[0-6])$')",
                value("proxy-buffering"),
                at_most_1m("proxy-buffer-size"),
                value("proxy-buffers-number")
            ),
            "proxy-buffer-size may be up to 1m, and proxy-buffers-number up to 16. A larger \
             response is buffered on disk.",
        )
}

/// Two annotations that do nothing alone.
fn with_missing_partners(warnings: Policy) -> Policy {
    warnings
        .require(
            format!(
                "{} in ['', '0'] || {} == 'on'",
                value("proxy-body-size"),
                value("proxy-request-buffering")
            ),
            "Bodies are streamed here, with no limit of size. For proxy-body-size to hold, set \
             proxy-request-buffering to \"on\".",
        )
        .require(
            format!("{} == '' || {} != ''", value("custom-http-errors"), value("default-backend")),
            "custom-http-errors has no effect without the annotation default-backend.",
        )
}

/// Sorts the keys that nothing here reads into `refused` and `ignored`.
fn sorting_keys(name: &str) -> Policy {
    let supported = SUPPORTED.replace(' ', "|");
    on_ingresses(name)
        .variable(
            "unsupported",
            format!(
                "variables.annotations.filter(k, k.matches(r'{FOR_A_CONTROLLER}') \
                 && !(k.startsWith('{NGINX}') && k.matches('/({supported})$')))"
            ),
        )
        .variable(
            "refused",
            format!(
                "variables.unsupported.filter(k, k.lowerAscii().matches('{CONTROLS_ACCESS}') \
                 && !k.matches('{TUNES_ACCESS}') && variables.annotations[k] != 'false')"
            ),
        )
        .variable("ignored", "variables.unsupported.filter(k, !(k in variables.refused))")
}

fn refusals() -> Policy {
    const REFUSED: &str = "is not supported here, and ignoring it could expose your app. Control \
        access with the nginx annotations allowlist-source-range, auth-type or auth-url, or in \
        the app itself.";
    sorting_keys("ingress-annotations")
        .require("size(variables.refused) == 0", format!("An annotation {REFUSED}"))
        .worded(format!("'The annotation ' + variables.refused[0] + ' {REFUSED}'"))
        // Traefik can reach every namespace's pods, and passes a refusal's body on to the client.
        .require(
            format!(
                "variables.annotations[?'{NGINX}auth-url'].orValue('https://')\
                 .startsWith('https://')"
            ),
            "auth-url must start with https:// and name a host with a public certificate, as in \
             https://$host/oauth2/auth.",
        )
}

fn warnings(family: IpFamily) -> Policy {
    let mut policy = sorting_keys("ingress-annotation-warnings")
        .require(
            "size(variables.ignored) == 0",
            "Some annotations are not supported here, and have no effect.",
        )
        .worded(
            "'These annotations are not supported here, and have no effect: ' \
             + variables.ignored.join(', ')",
        )
        .require(
            "!variables.annotations.exists(k, k.startsWith('external-dns.kubernetes.io/'))",
            format!("external-dns reads only annotations that start with {EXTERNAL_DNS}."),
        );
    if family == IpFamily::Ipv4 {
        policy = policy.require(
            format!(
                "variables.annotations[?'{EXTERNAL_DNS}alias'].orValue('') != 'true' \
                 || '{EXTERNAL_DNS}target' in variables.annotations"
            ),
            "With the alias annotation and no target, the hosts may get no record, since the \
             domain has no IPv6 address to alias. Remove it to get a CNAME.",
        );
    }
    policy.require(
        "object.spec.?ingressClassName.orValue(\
             variables.annotations[?'kubernetes.io/ingress.class'].orValue('nginx')) == 'nginx'",
        "Nothing serves this ingress class here. Use nginx, or give no class.",
    )
}
