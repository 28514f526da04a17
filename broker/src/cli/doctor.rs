//! `eks-broker doctor`: checks what `serve` will need, and changes nothing.

use std::io::{self, Write};
use std::process::ExitCode;

use eks_broker_plans::{Check, Provisioner, Verdict};
use itertools::Itertools;

use crate::settings::{Args, Settings, UnknownVariable};
use crate::store::Store;

/// Succeeds only if every check does.
pub(super) async fn run(args: Args, unknown: &[UnknownVariable]) -> anyhow::Result<ExitCode> {
    let checks = check(args, unknown).await;
    let checks = checks.unwrap_or_else(|why| {
        let rest = ["database"].into_iter().chain(Provisioner::checks());
        let mut checks = vec![Check::new("settings", Err(format!("{why:#}")))];
        checks.extend(rest.map(|subject| Check::needs(subject, "settings")));
        checks
    });
    let mut status = ExitCode::SUCCESS;
    for Check { subject, location, verdict } in checks {
        let (mark, text) = match verdict {
            Verdict::Good(text) => ("ok", text),
            Verdict::Needs(other) => ("skipped", format!("fix the {other} first")),
            Verdict::Bad(text) => {
                status = ExitCode::FAILURE;
                ("FAILED", text)
            }
        };
        let at = location.map(|it| format!("{} {} ", it.account, it.region)).unwrap_or_default();
        writeln!(io::stdout(), "{mark:<7} {at}{subject}: {text}")?;
    }
    Ok(status)
}

/// Fails if the settings are too bad to check anything else with.
async fn check(args: Args, unknown: &[UnknownVariable]) -> anyhow::Result<Vec<Check>> {
    let validator = args.dns.validator()?;
    let whole = args.pak.load()?;
    let prices = args.prices.clone();
    let mut settings = Settings::read(args, &|name| std::env::var_os(name))?;
    let services = settings.catalog.services().iter();
    let names: Vec<_> = services.flat_map(|s| &s.plans).map(|plan| &*plan.name).collect();
    let offer = format!("{} offers {}", settings.cloud.deployment, names.join(", "));
    let required = settings.catalog.required_env_variables();
    let misspelt = unknown.iter().filter(|it| !required.contains(&it.name)).join(" ");
    let cloud = Provisioner::new(settings.cloud, validator).await?;
    settings.catalog.locate(cloud.locations()).map_err(anyhow::Error::msg)?;
    prices.read_for(cloud.locations())?;
    let (database, surroundings) =
        tokio::join!(settings.database.inspect(), cloud.check_up_for(&settings.catalog, &whole));
    let mut checks = vec![
        Check::new("settings", misspelt.is_empty().then_some(offer).ok_or(misspelt)),
        Check::new("database", database.map_err(|why| format!("{why:#}"))),
    ];
    checks.extend(surroundings);
    // A database that is new, or of another schema, has its own check.
    if let Ok(store) = Store::attach(&settings.database).await {
        for (at, account_id, name) in store.session().await?.locations_in_use().await? {
            let why = cloud.why_out_of_reach(&at, &account_id);
            checks.extend(why.map(|why| Check::new("clusters", Err(format!("{name}: {why}")))));
        }
    }
    Ok(checks)
}
