//! What all operations of one broker share.

use std::sync::Arc;

use eks_broker_dnssec::Validator;

use super::clients::Aws;
use super::settings::Settings;

pub(crate) struct Environment {
    pub settings: Settings,
    pub aws: Arc<Aws>,
    pub validator: Validator,
}
