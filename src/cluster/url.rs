//! Paths on the API server.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::{CustomKind, Kind};

/// A path on the API server, built so that no name can leave its segment.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Url(pub(super) String);

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

impl Url {
    pub fn root(path: &'static str) -> Self {
        Self(path.to_owned())
    }

    pub fn group_version(group: &str, version: &str) -> Self {
        if group.is_empty() {
            Self::root("/api")
        } else {
            Self::root("/apis").join(group)
        }
        .join(version)
    }

    /// All objects of a kind, in one namespace or in all.
    pub fn collection(kind: Kind, namespace: Option<&str>) -> Self {
        let info = kind.info();
        let namespace = if kind.is_namespaced() {
            namespace
        } else {
            None
        };
        Self::group_version(info.group, info.version)
            .within(namespace)
            .join(info.plural)
    }

    pub fn scale(kind: &CustomKind, namespace: &str, name: &str) -> Self {
        Self::group_version(&kind.served.group, &kind.version)
            .within(Some(namespace))
            .join(&kind.plural)
            .join(name)
            .join("scale")
    }

    pub fn leases(namespace: &str) -> Self {
        Self::group_version("coordination.k8s.io", "v1")
            .within(Some(namespace))
            .join("leases")
    }

    pub fn within(self, namespace: Option<&str>) -> Self {
        match namespace {
            Some(namespace) => self.join("namespaces").join(namespace),
            None => self,
        }
    }

    pub fn join(self, segment: &str) -> Self {
        // Nothing can have these names, and as segments they would mean something else.
        let segment = if matches!(segment, "" | "." | "..") {
            "-"
        } else {
            segment
        };
        Self(format!(
            "{}/{}",
            self.0,
            utf8_percent_encode(segment, UNRESERVED)
        ))
    }

    pub fn param(self, key: &str, value: &str) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!(
            "{}{separator}{key}={}",
            self.0,
            utf8_percent_encode(value, UNRESERVED)
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_inside_their_segment() {
        let url = Url::collection(Kind::Deployment, Some(".."))
            .join("web/../x?watch=1#")
            .param("labelSelector", "a=b&c");
        assert_eq!(
            url.0,
            "/apis/apps/v1/namespaces/-/deployments/web%2F..%2Fx%3Fwatch%3D1%23?labelSelector=a%\
             3Db%26c"
        );
    }
}
