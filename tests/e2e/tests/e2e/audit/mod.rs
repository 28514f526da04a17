//! What a plan sets for audit and access: one life that moves from plan to plan, and the cases
//! that need no control plane.

mod admins;
mod bindings;
mod key;
mod logs;

use std::path::Path;

use eks_broker_e2e::{Pak, Plan, Request, Sandbox};
use serde_json::json;

use self::admins::Team;
use crate::updates::life::Life;

const PLAIN: Plan = Plan::MANAGED_NODES;
const AUDITED: Plan = Plan { id: "a0d17ed0-0000-4000-8000-000000000001" };
const RELAXED: Plan = Plan { id: "a0d17ed0-0000-4000-8000-000000000002" };
const MISTAKEN: Plan = Plan { id: "a0d17ed0-0000-4000-8000-000000000003" };

#[test]
fn each_setting_is_turned_on_and_then_off_or_refused() {
    let sandbox = Sandbox::start();
    let team = Team::new(&sandbox);
    let audited = json!({
        "secrets_key": true,
        "log_retention_days": 365,
        "retain_logs": true,
        "admin_principals": team.everyone(),
        "allow_cluster_admin": true,
    });
    let relaxed = json!({
        "secrets_key": true,
        "log_retention_days": 30,
        "admin_principals": [team.user.arn()],
    });
    let pak = Pak::offering(&[
        (PLAIN, json!({"retain_logs": false})),
        (AUDITED, audited),
        (RELAXED, relaxed),
        (MISTAKEN, admins::with_a_stranger()),
    ]);
    let parameters = json!({"scanning": false, "namespaces": ["staging"]});
    let mut life = Life::start(&sandbox, Path::new(pak.path()), PLAIN, parameters);
    bindings::assert_cluster_admin_is_refused(&life);
    bindings::assert_argo_cd_gets_one_namespace(&life);
    team.role.kubectl(&life).assert_unauthorized();

    key::assert_it_outlasts_an_update_that_fails_and_is_taken_back(&mut life);
    team.role.kubectl(&life).assert_unauthorized();

    team.make_an_entry_by_hand(&life);
    move_to(&mut life, AUDITED);
    logs::assert_kept(&sandbox, &life.instance, 365, "true");
    team.assert_all_are_admins(&life);
    key::assert_it_cannot_be_turned_off(&life);
    bindings::assert_a_cluster_admin_lasts_until_its_unbind(&life);
    team.assert_a_role_that_is_deleted_blocks_nothing_and_can_return(&life);

    admins::run_the_broker_as_another_role(&mut life);
    move_to(&mut life, RELAXED);
    logs::assert_kept(&sandbox, &life.instance, 365, "true");
    team.assert_only_what_was_dropped_is_gone(&life);
    bindings::assert_cluster_admin_is_refused(&life);
    key::assert_a_repair_restores_it_and_never_makes_another(&life);
    admins::assert_one_that_eks_cannot_find_blocks_the_update(&life, MISTAKEN);
    life.end();
}

fn moving(life: &Life, plan: Plan) -> Request {
    let request = life.instance.update_request(json!({}));
    request.field("plan_id", plan.id)
}

#[track_caller]
fn move_to(life: &mut Life, plan: Plan) {
    life.run(&["-p", plan.id], moving(life, plan), || {});
    life.instance.plan = plan;
}
