//! The fields of a service definition. Their names are the brokerpak specification's wherever the
//! meaning is the same, and editors show their comments.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::pak::yaml::conform::Form;
use crate::values::Parameters;

/// A service and its plans.
#[derive(Default, Deserialize, JsonSchema)]
pub(in crate::pak) struct ServiceForm {
    /// The version of this format, which is 1.
    #[schemars(required, extend("type" = ["integer", "string"]))]
    pub(super) version: Option<serde_json::Value>,
    /// What teams type after `cf create-service`.
    #[schemars(required)]
    pub(super) name: Option<String>,
    /// Unique, best a UUID. Platforms remember it, so never change or reuse it.
    #[schemars(required)]
    pub(super) id: Option<String>,
    /// One line for the marketplace.
    #[schemars(required)]
    pub(super) description: Option<String>,
    /// The name in graphical clients.
    pub(super) display_name: Option<String>,
    /// Who provides the service.
    pub(super) provider_display_name: Option<String>,
    /// The address of an icon.
    pub(super) image_url: Option<String>,
    /// The address of the service's manual.
    pub(super) documentation_url: Option<String>,
    /// Where teams get help.
    pub(super) support_url: Option<String>,
    /// Words by which an app can find its binding.
    pub(super) tags: Option<Vec<String>>,
    /// Whether an instance can move to another plan. The default is true.
    pub(super) plan_updateable: Option<bool>,
}

impl Form for ServiceForm {
    const PARTS: &[&str] = &["plans", "provision", "bind", "examples"];
}

/// One kind of cluster that teams can ask for.
#[derive(Default, Deserialize, JsonSchema)]
pub(in crate::pak) struct PlanForm {
    /// What teams type after the service's name.
    #[schemars(required)]
    pub(super) name: Option<String>,
    /// Unique, best a UUID. Platforms remember it, so never change or reuse it.
    #[schemars(required)]
    pub(super) id: Option<String>,
    /// One line for the marketplace.
    #[schemars(required)]
    pub(super) description: Option<String>,
    /// The name in graphical clients.
    pub(super) display_name: Option<String>,
    /// What the plan gives, and what it bills for.
    pub(super) bullets: Option<Vec<String>>,
    /// Whether it costs the team nothing. The default is false.
    pub(super) free: Option<bool>,
    /// Further fields for a marketplace, such as costs.
    pub(super) metadata: Option<Parameters>,
    /// Whether an instance can leave this plan. The default is the service's.
    pub(super) plan_updateable: Option<bool>,
    /// In seconds: how long a platform is to poll an operation.
    pub(super) maximum_polling_duration: Option<u32>,
}

impl Form for PlanForm {
    const PARTS: &[&str] = &["properties", "provision_overrides", "bind_overrides", "user_inputs"];
}

/// What holds for every plan of the service.
#[derive(Default, Deserialize, JsonSchema)]
pub(in crate::pak) struct ActionForm {}

impl Form for ActionForm {
    const PARTS: &[&str] = &["user_inputs"];
}

/// The default and the bounds of one parameter.
#[derive(Default, Deserialize, JsonSchema)]
pub(in crate::pak) struct InputForm {
    /// The parameter's name.
    #[schemars(required)]
    pub(super) field_name: Option<String>,
    /// Its JSON type. The broker knows it already, and only checks that it agrees.
    #[serde(rename = "type")]
    pub(super) json_type: Option<String>,
    /// What teams are told of it, in place of the broker's words.
    pub(super) details: Option<String>,
    /// Refuses a request without it, unless it has a default.
    pub(super) required: Option<bool>,
    /// Refuses an update that would change it.
    pub(super) prohibit_update: Option<bool>,
    /// Has no effect: a null always counts as left out.
    #[serde(rename = "nullable")]
    _nullable: Option<bool>,
}

impl Form for InputForm {
    const PARTS: &[&str] = &["default", "enum", "constraints"];
}

/// A request that works, for the docs and for `eks-broker pak run-examples`.
#[derive(Default, Deserialize, JsonSchema)]
pub(in crate::pak) struct ExampleForm {
    /// A short title.
    #[schemars(required)]
    pub(super) name: Option<String>,
    /// What it shows.
    #[schemars(required)]
    pub(super) description: Option<String>,
    /// The id of one of the service's plans.
    #[schemars(required)]
    pub(super) plan_id: Option<String>,
    /// Lets the example pass even if its binding is refused.
    pub(super) bind_can_fail: Option<bool>,
}

impl Form for ExampleForm {
    const PARTS: &[&str] = &["provision_params", "bind_params"];
}
