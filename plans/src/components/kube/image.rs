//! Container images. Each one comes from here, so that one setting moves them all to a mirror.

use eks_broker_catalog::ClusterSpec;

use crate::scope::{ClusterScope, Result, StepError};

/// A reference, in the parts that charts ask for.
#[derive(derive_more::Display)]
#[display("{}:{tag}", self.repository())]
pub(crate) struct Image {
    pub registry: String,
    pub path: String,
    /// A tag, with the digest after it if there is one.
    pub tag: String,
}

impl Image {
    pub fn pinned(scope: &ClusterScope, spec: &ClusterSpec, name: &str) -> Result<Self> {
        let reference = spec.pins.images.get(name).ok_or_else(|| {
            StepError::fatal(format!("the manifest pins no image {name}. Add it under `images`."))
        })?;
        Ok(Self::new(reference, scope.settings.image_registry.as_deref()))
    }

    fn new(reference: &str, mirror: Option<&str>) -> Self {
        let (registry, rest) = match reference.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) => (host, rest.to_owned()),
            Some(_) => ("docker.io", reference.to_owned()),
            None => ("docker.io", format!("library/{reference}")),
        };
        // With a digest and no tag, the path ends in `@sha256`, and the parts still join up.
        let (path, tag) = rest.split_once(':').unwrap_or((&rest, "latest"));
        Self {
            registry: mirror.unwrap_or(registry).to_owned(),
            path: path.to_owned(),
            tag: tag.to_owned(),
        }
    }

    pub fn repository(&self) -> String {
        format!("{}/{}", self.registry, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::Image;

    #[test]
    fn a_mirror_replaces_the_registry_and_nothing_else() {
        for (pin, registry, rest) in [
            ("ghcr.io/a/b:v1", "ghcr.io", "a/b:v1"),
            ("host:5000/b:v1@sha256:0f", "host:5000", "b:v1@sha256:0f"),
            ("ghcr.io/b@sha256:0f", "ghcr.io", "b@sha256:0f"),
            ("apache/solr:9.1", "docker.io", "apache/solr:9.1"),
            ("traefik:v3.7", "docker.io", "library/traefik:v3.7"),
        ] {
            let at = |mirror| Image::new(pin, mirror).to_string();
            assert_eq!(at(None), format!("{registry}/{rest}"));
            assert_eq!(at(Some("m.example/x")), format!("m.example/x/{rest}"));
        }
    }
}
