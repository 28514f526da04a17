//! A resource as the SDK describes it, with its tags.

use super::tagger::Tagger;
use super::tags::Tagged;

pub(crate) trait AwsResource {
    /// For messages.
    const KIND: &'static str;
    const TAGGER: Tagger;

    /// As its tagging API takes it.
    fn id(&self) -> Option<&str>;

    /// As its other calls take it, which in EKS is not the same.
    fn name(&self) -> Option<&str> {
        self.id()
    }

    fn tag_value(&self, key: &str) -> Option<&str>;
}

impl<'a, R: AwsResource> Tagged<'a> for &'a R {
    fn tag(self, key: &str) -> Option<&'a str> {
        self.tag_value(key)
    }
}

/// The SDK's types have these methods in common, but no trait.
macro_rules! aws_resource {
    ($type:ty, $kind:literal, $tagger:expr, $id:ident $(, $name:ident)?) => {
        impl $crate::scope::resource::AwsResource for $type {
            const KIND: &'static str = $kind;
            const TAGGER: $crate::scope::tagger::Tagger = $tagger;

            fn id(&self) -> Option<&str> {
                self.$id().into()
            }

            $(fn name(&self) -> Option<&str> {
                self.$name()
            })?

            fn tag_value(&self, key: &str) -> Option<&str> {
                $crate::scope::tags::Tagged::tag(self.tags(), key)
            }
        }
    };
}
pub(crate) use aws_resource;
