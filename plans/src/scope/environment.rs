//! What all operations of one broker in one account and region share.

use std::sync::Arc;

use eks_broker_catalog::Location;
use eks_broker_dnssec::Validator;

use super::clients::Aws;
use super::connections::Connections;
use super::settings::Settings;

pub(crate) struct Environment {
    /// With this account's boundaries.
    pub settings: Arc<Settings>,
    pub aws: Arc<Aws>,
    /// For the parent zone alone, which is in the broker's own account.
    pub parent_aws: Arc<Aws>,
    pub validator: Validator,
    pub brokers_settings: Arc<Settings>,
    pub connections: Arc<Connections>,
}

impl Environment {
    /// That of the broker's own account and region.
    pub fn new(settings: Settings, connections: Connections, validator: Validator) -> Self {
        let settings = Arc::new(settings);
        Self {
            settings: settings.clone(),
            aws: connections.own.clone(),
            parent_aws: connections.own.clone(),
            validator,
            brokers_settings: settings,
            connections: Arc::new(connections),
        }
    }

    pub fn at(self: &Arc<Self>, location: &Location) -> Arc<Self> {
        if *location == self.aws.location() {
            return self.clone();
        }
        let brokers = &self.brokers_settings;
        let settings = brokers.accounts.get(&location.account).map(|account| {
            let governance = account.governance(&brokers.governance);
            Arc::new(Settings { governance, ..(**brokers).clone() })
        });
        Arc::new(Self {
            settings: settings.unwrap_or_else(|| brokers.clone()),
            aws: self.connections.at(location),
            parent_aws: self.parent_aws.clone(),
            validator: self.validator.clone(),
            brokers_settings: brokers.clone(),
            connections: self.connections.clone(),
        })
    }

    /// All that the broker has, with its own first.
    pub fn locations(&self) -> &[Location] {
        &self.connections.locations
    }
}
