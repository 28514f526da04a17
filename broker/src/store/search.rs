//! Finding instances. The database filters, sorts and pages, so only those shown are read whole.

use std::sync::LazyLock;

use itertools::Itertools;
use sqlx::{AssertSqlSafe, Row, query};
use strum::IntoEnumIterator;

use super::census::whole_fleet;
use super::{Query, Result, Session};
use crate::model::{
    Concern, InstanceReport, Kind, Order, Paging, Search, Standing, State, StateFilter, Totals,
    labels,
};

/// Each instance, with what it can be searched and sorted by. A standing is its number.
static LISTED: LazyLock<String> = LazyLock::new(|| {
    // Both databases spell JSON alike only through json().
    let label = |key, otherwise| {
        format!("LOWER(COALESCE(json(i.labels) -> 'value' ->> '{key}', i.{otherwise}))")
    };
    let name = label(labels::INSTANCE_NAME, "id");
    let organization = label(labels::ORGANIZATION_NAME, "organization_guid");
    let space = label(labels::SPACE_NAME, "space_guid");
    let revoking = Kind::iter().filter(|kind| kind.revokes()).map(|it| format!("'{it}'")).join(",");
    let by_phase = by_phase();
    let [deleted, blocked, hibernated, ready] =
        [Standing::Deleted, Standing::Blocked, Standing::Hibernated, Standing::Ready]
            .map(|it| it as u8);
    let mild = Concern::Mild as u8;
    let (with, from) = (whole_fleet!(with), whole_fleet!(from));
    format!(
        r#"({with} SELECT i.id, i.created_at, i.deleted_at, i.organization_guid, i.space_guid,
                   {name} AS name, {organization} AS organization, {space} AS space,
                   c.account_name, c.account, c.region,
                   c.hibernated, c.name AS cluster, c.subdomain || '.' || c.parent_zone AS domain,
                   CASE WHEN i.deleted_at IS NULL THEN busy.id END AS running,
                   CASE WHEN i.deleted_at IS NOT NULL THEN {deleted}
                        WHEN busy.progress LIKE '%"blocked":true%' THEN {blocked}
                        {by_phase} WHEN c.hibernated = 1 THEN {hibernated}
                        ELSE {ready} END AS standing,
                   CASE WHEN o.kind = 'deprovision' OR i.deleted_at IS NOT NULL THEN 0
                        WHEN c.concern > 0 THEN c.concern
                        WHEN c.id IN (SELECT cluster_id FROM operations
                                      WHERE state = 'running' AND kind IN ({revoking})) THEN {mild}
                        ELSE 0 END AS finding
            {from}) AS listed"#
    )
});

/// The arms of a CASE, made from the model so that a listing and a badge cannot disagree.
fn by_phase() -> String {
    let states = [State::Running, State::Failed];
    let arms = Kind::iter().cartesian_product(states).filter_map(|(kind, state)| {
        let update_failed = kind.is_update() && state == State::Failed;
        let standing = Standing::of_phase(kind.phase(state), update_failed);
        let arm = format!("WHEN o.kind = '{kind}' AND o.state = '{state}' THEN {}", standing as u8);
        (standing != Standing::Ready).then_some(arm)
    });
    arms.format(" ").to_string()
}

/// By its standing, its latest check, or a token that is still to be revoked.
fn calls_for(concern: Concern) -> String {
    let standings = Standing::iter().filter(|it| it.concern() == concern);
    let standings = standings.map(|it| it as u8).join(",");
    format!("(standing IN ({standings}) OR finding = {})", concern as u8)
}

fn condition(state: StateFilter) -> String {
    match state {
        StateFilter::Any => "1 = 1".to_owned(),
        StateFilter::Living => "deleted_at IS NULL".to_owned(),
        StateFilter::NeedsAttention => {
            format!("({} OR {})", calls_for(Concern::Grave), calls_for(Concern::Mild))
        }
        StateFilter::InProgress => "running IS NOT NULL".to_owned(),
        // Also one whose standing tells of something more pressing.
        StateFilter::Only(Standing::Hibernated) => {
            "hibernated = 1 AND deleted_at IS NULL".to_owned()
        }
        StateFilter::Only(standing) => format!("standing = {}", standing as u8),
    }
}

fn order(search: &Search) -> String {
    let attention = format!(
        "CASE WHEN deleted_at IS NOT NULL THEN 4 WHEN {} THEN 0 WHEN {} THEN 1
              WHEN running IS NOT NULL THEN 2 ELSE 3 END",
        calls_for(Concern::Grave),
        calls_for(Concern::Mild)
    );
    let keys: &[&str] = match search.order {
        Order::Attention => &[&attention, "created_at"],
        Order::Name => &["name"],
        Order::Id => &[],
        Order::Domain => &["domain"],
        Order::Organization => &["organization", "space", "name"],
        Order::State => &["standing", "name"],
        Order::Created => &["created_at"],
    };
    let direction = if search.reversed { "DESC" } else { "ASC" };
    keys.iter().chain(&["id"]).map(|key| format!("{key} {direction}")).join(", ")
}

/// What the operator typed is only ever bound, as `$1` and `$2`.
fn select<'q>(columns: &str, search: &Search, rest: &str) -> Query<'q> {
    let searched = ["id", "domain", "cluster", "organization_guid", "space_guid"]
        .into_iter()
        .chain(["name", "organization", "space"])
        .map(|column| format!("LOWER({column}) LIKE LOWER($1) ESCAPE '!'"))
        // Whole, or any letter of "broker" would find every instance.
        .chain(
            ["account_name", "account", "region"]
                .map(|it| format!("'%' || {it} || '%' = LOWER($1)")),
        )
        // A site's host name ends with its instance's domain.
        .chain(["LOWER($1) LIKE '%.' || domain || '!%' ESCAPE '!'".to_owned()])
        .join(" OR ");
    let sql = format!(
        "SELECT {columns} FROM {} WHERE {} AND ($1 = '%%' OR {searched})
           AND ($2 = '' OR organization_guid = $2 OR organization = LOWER($2)) {rest}",
        *LISTED,
        condition(search.state())
    );
    let literal = search.text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
    query(AssertSqlSafe(sql)).bind(format!("%{literal}%")).bind(search.organization.to_string())
}

impl Session {
    pub(crate) async fn search(
        &mut self,
        search: &Search,
        paging: Option<Paging>,
    ) -> Result<Vec<InstanceReport>> {
        let rest = format!("ORDER BY {} LIMIT $3 OFFSET $4", order(search));
        let select = select("id", search, &rest)
            .bind(paging.map_or(i64::MAX, |page| page.size.into()))
            .bind(paging.map_or(0, Paging::skipped));
        let rows = self.rows(select).await?;
        let ids: Vec<_> = rows.iter().map(|row| row.try_get("id")).try_collect()?;
        self.reports(&ids).await
    }

    pub(crate) async fn count_found(&mut self, search: &Search) -> Result<i64> {
        Ok(self.one(select("COUNT(*)", search, "")).await?.try_get(0)?)
    }

    pub(crate) async fn totals(&mut self) -> Result<Totals> {
        let counts = [StateFilter::Living, StateFilter::InProgress, StateFilter::NeedsAttention]
            .map(|state| format!("COUNT(CASE WHEN {} THEN 1 END)", condition(state)));
        let row = self.one(select(&counts.join(", "), &Search::default(), "")).await?;
        Ok(Totals {
            living: row.try_get(0)?,
            in_progress: row.try_get(1)?,
            need_attention: row.try_get(2)?,
        })
    }
}
