//! `pak docs`: what `/docs` says, as Markdown.

use eks_broker_catalog::{Example, Pak, Parameters, Plan, Reference, Service, ShownDefault};
use eks_broker_plans::{CostRange, Dollars, Prices};
use itertools::Itertools;
use serde_json::Value;

use crate::cli::output::{print, printable};
use crate::cli::progress::note;
use crate::model::Quote;
use crate::settings::PricesArgs;
use crate::text::{json_word, word};

pub(super) async fn run(pak: &Pak, prices: &PricesArgs) -> anyhow::Result<()> {
    let mut prices = prices.read()?.into_iter().next();
    // An author may have no AWS account, and the search for one is slow to give up.
    if prices.is_none() && std::env::var_os("AWS_REGION").is_some() {
        let read = Prices::look_up(None).await;
        prices = read.inspect_err(|why| note(&format!("cannot read AWS's prices: {why}"))).ok();
    } else if prices.is_none() {
        note("For estimates, name a file with --prices, or set AWS_REGION and credentials.");
    }
    print(printable(&markdown(pak, prices.as_ref())).trim_end())
}

fn markdown(pak: &Pak, prices: Option<&Prices>) -> String {
    let mut blocks = Vec::new();
    for service in pak.catalog.services() {
        blocks.push(format!("# {}", text(&service.display_name)));
        blocks.push(text(&service.description));
        let quoted = service.plans.iter().map(|plan| (plan, Quote::of_plan(plan, prices)));
        let quoted = quoted.collect_vec();
        let rows = quoted.iter().map(|(plan, quote)| {
            [code(&plan.name), text(&plan.description), text(&quote.headline())]
        });
        blocks.push(table(["Plan", "Description", "Cost with its defaults"], rows));
        blocks.extend(quoted.iter().flat_map(|(one, quote)| plan(service, one, quote)));
    }
    let blocks = blocks.iter().filter(|block| !block.is_empty());
    blocks.format("\n\n").to_string()
}

fn plan(service: &Service, plan: &Plan, quote: &Quote) -> Vec<String> {
    let version = plan.minimum_kubernetes_version;
    let version = version.map(|version| format!("Kubernetes {version} or later"));
    let bullets = plan.bullets.iter().chain(&version);
    let service_name = word(&service.name, "SERVICE");
    let plan_name = word(&plan.name, "PLAN");
    let create = format!("cf create-service {service_name} {plan_name} my-cluster");
    let mut blocks = vec![
        format!("## {} ({})", text(&plan.display_name), code(&plan.name)),
        text(&plan.description),
        bullets.map(|line| format!("- {}", text(line))).join("\n"),
        format!("```sh\n{create}\n```"),
        "Put your public address in `control_plane_ingress_cidrs`, or the cluster refuses your kubectl.".into(),
    ];
    blocks.extend(cost(plan, quote));
    let fixed = plan.fixed_reference();
    if !fixed.is_empty() {
        let rows = fixed.iter().map(|fixed| {
            let value = fixed.value.as_ref().map(|value| code(&value.to_string()));
            [code(fixed.name), value.unwrap_or_default(), text(fixed.meaning)]
        });
        blocks.push("### Fixed by the plan".into());
        blocks.push(table(["Setting", "Value", "Meaning"], rows));
    }
    blocks.extend([
        "### Parameters of an instance".into(),
        parameters(plan.provision_reference()),
        "### Parameters of a key or binding".into(),
        parameters(plan.bind_reference()),
    ]);
    for example in service.examples.iter().filter(|it| it.plan_id == plan.id) {
        blocks.push(format!("### Example: {}", text(&example.name)));
        blocks.push(text(&example.description));
        blocks.push(commands(&create, example));
    }
    blocks
}

fn cost(plan: &Plan, quote: &Quote) -> Vec<String> {
    let mut blocks =
        vec!["### Cost".into(), text(&format!("With its defaults: {}.", quote.headline()))];
    if let Some(estimate) = quote.estimate() {
        let rows = estimate.lines.iter().map(|line| [text(&line.item), text(&line.amount())]);
        let saving = (estimate.saving != CostRange::default())
            .then(|| ["Saved by hibernation".to_owned(), text(&estimate.saving.to_string())]);
        blocks.push(table(["Item", "A month"], rows.chain(saving)));
        blocks.push(text(&estimate.footnote()));
    }
    blocks.extend(plan.max_monthly_cost.map(|cap| {
        let cap = Dollars::from(f64::from(cap));
        text(&format!("The plan refuses what could cost more than {cap} a month."))
    }));
    blocks
}

fn parameters(references: Vec<Reference>) -> String {
    let rows = references.into_iter().map(|parameter| {
        let default = match parameter.default {
            ShownDefault::Value(value) => code(&value.to_string()),
            ShownDefault::Words(words) => text(words),
        };
        let meaning = text(&parameter.meaning);
        let allowed = text(&parameter.allowed);
        [code(parameter.name), default, meaning, allowed]
    });
    table(["Parameter", "Default", "Meaning", "Allowed"], rows)
}

fn commands(create: &str, example: &Example) -> String {
    let flag = |parameters: &Parameters| {
        if parameters.is_empty() {
            String::new()
        } else {
            format!(" -c {}", json_word(&Value::from(parameters.clone())))
        }
    };
    let bind = example.bind_params.as_ref();
    let bind = bind.map(|bind| format!("cf create-service-key my-cluster my-key{}\n", flag(bind)));
    let provision = flag(&example.provision_params);
    let bind = bind.unwrap_or_default();
    format!("```sh\n{create} --wait{provision}\n{bind}```")
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = rows.map(|cells| format!("| {} |", cells.join(" | ")));
    let head = format!("| {} |\n|{}", header.join(" | "), "---|".repeat(N));
    [head].into_iter().chain(rows).join("\n")
}

/// On one line, with nothing that Markdown would take for markup.
fn text(text: &str) -> String {
    let escape = |(at, c): (usize, char)| {
        let marks = "\\`*_[]<>|&~#$".contains(c) || (at == 0 && "-+=".contains(c));
        marks.then_some('\\').into_iter().chain([c])
    };
    let line = text.split_whitespace().join(" ");
    line.char_indices().flat_map(escape).collect()
}

fn code(code: &str) -> String {
    if code.contains(['`', '|', '\n']) { text(code) } else { format!("`{code}`") }
}
