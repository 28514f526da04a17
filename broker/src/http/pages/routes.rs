//! The routes that only show: who may see each, and what it reads.
//!
//! A dashboard's path is all that guards it, so no path is logged here.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::middleware::DefaultHeaders;
use actix_web::web::{self, Data, Path, Query, Redirect, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, Resource, ResponseError};
use itertools::Itertools;
use jiff::Timestamp;
use maud::Markup;
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use serde::Deserialize;
use uuid::Uuid;

use super::fleet::{FleetPage, View};
use super::instance::{HISTORY, InstancePage, latest};
use super::{Reader, refusal};
use crate::http::ApiError;
use crate::http::osb::Api;
use crate::model::{InstanceReport, Phase, Quote, Search};
use crate::store::{Session, StoreError};
use crate::{metrics, text};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

/// Anyone can have a form resolved, so its size is bounded.
const LONGEST_FORM: usize = 16 * 1024;

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/page.css", "text/css; charset=utf-8", include_str!("assets/page.css")),
    ("/assets/page.js", "text/javascript; charset=utf-8", include_str!("assets/page.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub(crate) fn routes(config: &mut ServiceConfig) {
    let assets = ASSETS.map(|(path, kind, text)| {
        web::resource(path)
            .get(move || async move { HttpResponse::Ok().content_type(kind).body(text) })
    });
    let resources: [Resource; 7] = [
        web::resource("/").get(async || Redirect::to("docs")),
        web::resource("/docs").get(docs),
        web::resource("/troubleshooting").get(troubleshooting),
        web::resource("/admin").get(fleet),
        // The id is in the query, since a browser would rewrite one such as ".." in a path.
        web::resource("/admin/instance").get(instance),
        web::resource("/dashboard/{key}").get(dashboard),
        web::resource("/metrics").get(scrape),
    ];
    for resource in resources.into_iter().chain(assets) {
        let headers = DefaultHeaders::new()
            .add((header::CONTENT_SECURITY_POLICY, POLICY))
            .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
            .add((header::REFERRER_POLICY, "no-referrer"))
            .add((header::CACHE_CONTROL, "no-store"))
            .add(("x-robots-tag", "noindex"));
        config.service(resource.wrap(headers));
    }
    for page in ["docs", "admin"] {
        config.service(web::redirect(format!("/{page}/"), format!("../{page}")));
    }
}

/// Why a page is not shown.
#[derive(derive_more::From)]
enum PageError {
    NoLogin,
    Unknown,
    Deleted,
    UnknownPlan,
    FormTooLong,
    BadSearch(String),
    #[from]
    Store(StoreError),
}

/// `root` leads from the page to the broker's root, which a proxy may have put under any path.
fn respond(root: &str, page: Result<Markup, PageError>) -> HttpResponse {
    let (status, title, advice) = match &page {
        Ok(page) => return html(StatusCode::OK, page),
        Err(PageError::NoLogin) => (
            StatusCode::UNAUTHORIZED,
            "This page needs a login",
            "Reload it, and give the broker's login or its read-only one.",
        ),
        Err(PageError::Unknown) => (
            StatusCode::NOT_FOUND,
            "There is no such instance",
            "Check that the link is whole. cf service NAME shows an instance's link, and the broker's operator can give one that was replaced.",
        ),
        Err(PageError::Deleted) => (
            StatusCode::GONE,
            "This instance is deleted",
            "Its cluster and its zone are gone. If it left a backup, create an instance with its name as restore_from to get its data back.",
        ),
        Err(PageError::UnknownPlan) => (
            StatusCode::NOT_FOUND,
            "There is no such plan",
            "It may no longer be offered. Plans, above, has those that are.",
        ),
        Err(PageError::FormTooLong) => (
            StatusCode::URI_TOO_LONG,
            "The form holds too much",
            "It takes 16 KiB. Put longer parameters in a file, and give that to cf after -c.",
        ),
        Err(PageError::BadSearch(why)) => {
            (StatusCode::BAD_REQUEST, "This search cannot be made", why.as_str())
        }
        Err(PageError::Store(error)) => {
            tracing::error!(%error, "the store failed a page");
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "The broker cannot read its database",
                "Try again shortly. The broker's operator can find why in the log.",
            )
        }
    };
    let mut response = html(status, &refusal(root, title, advice));
    if status == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static(r#"Basic realm="eks-broker", charset="UTF-8""#);
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}

/// A name can also arrive inside a message, so the whole page is made harmless.
fn html(status: StatusCode, page: &Markup) -> HttpResponse {
    let page = page.0.split('\n').map(text::escaped).join("\n");
    HttpResponse::build(status).content_type(header::ContentType::html()).body(page)
}

async fn admit(api: &Api, request: &HttpRequest) -> Result<(), PageError> {
    if api.admits_viewer(request).await {
        return Ok(());
    }
    // A browser always asks without a login first.
    if request.headers().contains_key(header::AUTHORIZATION) {
        tracing::info!(route = request.match_pattern(), "refused a viewer's login");
    }
    Err(PageError::NoLogin)
}

async fn scrape(api: Data<Api>, request: HttpRequest) -> HttpResponse {
    if admit(&api, &request).await.is_err() {
        return ApiError::unauthorized().error_response();
    }
    match metrics::scrape(&api.service.store, &api.service.catalog).await {
        Ok(text) => HttpResponse::Ok().content_type(CONTENT_TYPE).body(text),
        Err(error) => HttpResponse::InternalServerError().body(error.to_string()),
    }
}

async fn troubleshooting() -> HttpResponse {
    html(StatusCode::OK, &super::troubleshooting::troubleshooting())
}

async fn docs(api: Data<Api>, request: HttpRequest) -> HttpResponse {
    let page = match request.query_string() {
        form if form.len() > LONGEST_FORM => Err(PageError::FormTooLong),
        form => super::docs::docs(&api.service, form).ok_or(PageError::UnknownPlan),
    };
    respond("", page)
}

async fn fleet(api: Data<Api>, request: HttpRequest) -> HttpResponse {
    let page = async {
        admit(&api, &request).await?;
        let view = View::read(request.query_string()).map_err(PageError::BadSearch)?;
        let mut session = api.service.store.fleet_session().await?;
        let totals = session.totals().await?;
        let shown = &session.search(&view.search, Some(view.paging)).await?;
        // Counting is as slow as searching, and most searches end on their first page.
        let found = if view.search == Search::default() {
            totals.living
        } else if view.paging.number == 1 && shown.len() < view.paging.size as usize {
            shown.len() as i64
        } else {
            session.count_found(&view.search).await?
        };
        let page = FleetPage {
            view: &view,
            shown,
            found,
            totals,
            running: &session.running_events().await?,
            pools: &session.warm_pools().await?,
            catalog: &api.service.catalog,
        };
        Ok(page.render())
    };
    respond("", page.await)
}

#[derive(Default, Deserialize)]
struct Choice {
    id: Option<String>,
    /// Whose timeline to show, in place of the latest.
    operation: Option<String>,
}

impl Choice {
    fn of(request: &HttpRequest) -> Self {
        Query::from_query(request.query_string())
            .map_or_else(|_| Self::default(), Query::into_inner)
    }
}

async fn instance(api: Data<Api>, request: HttpRequest) -> HttpResponse {
    let page = async {
        admit(&api, &request).await?;
        // PostgreSQL takes a NUL for an error.
        let id =
            Choice::of(&request).id.filter(|id| !id.contains('\0')).ok_or(PageError::Unknown)?;
        let mut session = api.service.store.session().await?;
        let report = session.report(&id.into()).await?.ok_or(PageError::Unknown)?;
        show(&api, &request, session, &report, Reader::Operator).await
    };
    respond("../", page.await)
}

async fn dashboard(api: Data<Api>, key: Path<String>, request: HttpRequest) -> HttpResponse {
    let page = async {
        api.viewing.public_url.as_ref().ok_or(PageError::Unknown)?;
        let key = Uuid::parse_str(&key).map_err(|_| PageError::Unknown)?;
        let mut session = api.service.store.session().await?;
        let report = session.report_of_dashboard(&key.to_string()).await?;
        let report = report.ok_or(PageError::Unknown)?;
        if report.instance.phase == Phase::Deleted {
            return Err(PageError::Deleted);
        }
        show(&api, &request, session, &report, Reader::Team).await
    };
    respond("../", page.await)
}

async fn show(
    api: &Api,
    request: &HttpRequest,
    mut session: Session,
    report: &InstanceReport,
    reader: Reader,
) -> Result<Markup, PageError> {
    // By the cluster, since an earlier instance with this id may have been another team's.
    let cluster_id = &report.instance.cluster_id;
    let events = session.recent_events(cluster_id, HISTORY).await?;
    let backups = session.backups(cluster_id).await?;
    let mut keys = session.bindings_in_force(cluster_id).await?;
    keys.retain(|key| key.may_work(Timestamp::now()));
    let quote = quote(api, &mut session, report).await;
    drop(session);
    let time_left = match latest(&events) {
        Some(event) => api.service.store.time_left(&event.id, &event.status).await,
        None => None,
    };
    let chosen = Choice::of(request).operation;
    let page = InstancePage {
        report,
        events: &events,
        backups: &backups,
        keys: &keys,
        quote: quote.as_ref(),
        time_left,
        chosen: chosen.as_deref(),
        catalog: &api.service.catalog,
        reader,
    };
    Ok(page.render())
}

/// What a failed or half-deleted cluster bills depends on how far it got, so it has none.
async fn quote(api: &Api, session: &mut Session, report: &InstanceReport) -> Option<Quote> {
    let spec = match report.instance.phase {
        Phase::Creating => {
            session.operation(&report.instance.operation_id).await.ok()?.task.spec()?.clone()
        }
        phase => report.cluster.spec.clone().filter(|_| phase.is_in_use())?,
    };
    let support = report.current_health().and_then(|check| check.support.as_ref());
    let prices = api.service.runner.prices();
    let prices = prices.of(&report.cluster.identity.location.region);
    Some(Quote::new(report.plan(&api.service.catalog), Some(&spec), support, prices))
}
