//! Where the control plane's binaries are.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

const DEFAULT_KUBERNETES: &str = "1.34";

/// The root of the repository that this crate was built in.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the testbed is a folder of the repository")
}

/// A major version of Helm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    V3,
    V4,
}

/// The folder that `make tools` fills, and the Kubernetes minor to take from it.
#[derive(Clone, Debug)]
pub struct Tools {
    pub folder: PathBuf,
    /// Such as `1.34`.
    pub kubernetes: String,
}

impl Default for Tools {
    /// `$HPA_GUARD_TOOLS`, else `.tools` in the repository; `$HPA_GUARD_KUBERNETES`, else 1.34.
    fn default() -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            // Cargo runs each crate's tests in that crate's folder, so a relative path needs a
            // fixed base.
            folder: repository().join(variable("HPA_GUARD_TOOLS").as_deref().unwrap_or(".tools")),
            kubernetes: variable("HPA_GUARD_KUBERNETES")
                .unwrap_or_else(|| DEFAULT_KUBERNETES.into()),
        }
    }
}

impl Tools {
    /// The path of `etcd`, `kube-apiserver`, `kube-controller-manager`, `kube-scheduler` or
    /// `kubectl`.
    pub fn kubernetes(&self, name: &str) -> Result<PathBuf> {
        self.find(&format!("kubernetes-{}", self.kubernetes), name)
    }

    pub fn helm(&self, version: Helm) -> Result<PathBuf> {
        match version {
            Helm::V3 => self.find("helm-3", "helm"),
            Helm::V4 => self.find("helm-4", "helm"),
        }
    }

    /// The path of a program that is a set of its own, such as `opa` or `flux`.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        self.find(name, name)
    }

    fn find(&self, set: &str, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(set).join(name);
        ensure!(
            path.is_file(),
            "{} is missing: run `scripts/setup-tools {set}`, or set HPA_GUARD_TOOLS to a folder \
             that has {set}/{name}",
            path.display()
        );
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_tool_says_how_to_get_it() {
        let tools = Tools {
            folder: "/nowhere".into(),
            kubernetes: "1.30".into(),
        };
        let error = tools.kubernetes("etcd").unwrap_err().to_string();
        assert!(
            error.contains(
                "kubernetes-1.30/etcd is missing: run `scripts/setup-tools kubernetes-1.30`"
            ),
            "{error}"
        );
    }
}
