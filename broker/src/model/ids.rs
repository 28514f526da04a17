//! Ids, each of its own type, so that one cannot be passed for another.

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[derive(derive_more::Deref, derive_more::Display)]
        #[serde(transparent)]
        #[deref(forward)]
        pub(crate) struct $name(String);

        impl $name {
            pub(crate) fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl<T: Into<String>> From<T> for $name {
            fn from(id: T) -> Self {
                Self(id.into())
            }
        }
    };
}

id! {
    /// The platform chooses it, and may use it again after a deletion.
    InstanceId
}
id! {
    /// The platform chooses it. It is unique only within its instance.
    BindingId
}
id! {
    /// The operation's kind and a UUID.
    OperationId
}
id! {
    /// The store's key, and not the name in AWS, which a later cluster may have too.
    ClusterId
}

impl BindingId {
    /// No binding has it. It files an operation that runs beside the cluster's, and is for no binding.
    pub(crate) fn none() -> Self {
        Self(String::new())
    }
}
