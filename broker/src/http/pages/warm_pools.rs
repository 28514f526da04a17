//! The warm pools' part of `/admin`.

use maud::{Markup, html};

use super::parts::{Badge, Tone, table};
use crate::model::{Member, Pool, Standing, State};

pub(super) fn pool(pool: &Pool) -> Markup {
    let title = format!("Warm pool of {}", pool.order.plan_name);
    html! {
        section .card {
            h2 { (title) }
            p { (pool.those(Standing::Ready).count()) " of " (pool.order.size) " ready." }
            @if let Some(why) = &pool.last_failure {
                p .warn { "Failed builds in a row: " (pool.failures) ". The last said: " (why) }
            }
            @if !pool.members.is_empty() {
                (table(&title, &["Cluster", "Subdomain", "State"], html! {
                    @for member in &pool.members { (row(member, pool.standing(member))) }
                }))
            }
        }
    }
}

fn row(member: &Member, standing: Standing) -> Markup {
    let badge = match standing {
        _ if member.status.is_blocked() => Badge(Tone::Warn, "Blocked"),
        Standing::Building => Badge(Tone::Busy, "Building"),
        Standing::Ready => Badge(Tone::Good, "Ready"),
        Standing::Refreshing => Badge(Tone::Busy, "Refreshing"),
        Standing::Unverified => Badge(Tone::Warn, "Could not be checked"),
        Standing::Unfit => Badge(Tone::Warn, "To be replaced"),
        Standing::Deleting => Badge(Tone::Busy, "Deleting"),
        Standing::DeleteFailed => Badge(Tone::Bad, "Delete failed"),
    };
    html! {
        tr {
            th .name scope="row" { (member.cluster.identity.name) }
            td .whole { (member.cluster.subdomain) }
            td .state {
                (badge)
                @if member.status.state != State::Succeeded { small { (member.status.describe()) } }
            }
        }
    }
}
