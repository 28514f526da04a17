use crate::rig_for_tests::{Preflight, Rig};
use crate::scope::Steps;

fn add(g: &mut Steps, preflight: &Preflight) {
    let network = preflight.network(g);
    super::add_file_system(g, &network.subnets, None);
}

#[test]
fn a_provision_that_does_not_ask_for_the_file_system_spares_it() {
    let rig = Rig::start();
    rig.lose_reply("CreateFileSystem");
    rig.build(add);
    let made = rig.list("efs:DescribeFileSystems", "FileSystems");
    assert_eq!(made.len(), 1);
    assert_eq!(made[0]["Encrypted"], true);

    rig.build(|g, preflight| {
        let network = preflight.network(g);
        let inputs = (eks_broker_engine::Given("efs".to_owned()), &network.subnets);
        g.step(crate::scope::Stage::Aws, "efs-group", inputs, super::security_group::ensure);
    });
    assert_eq!(rig.list("efs:DescribeFileSystems", "FileSystems"), made);
    rig.tear_down();
}
