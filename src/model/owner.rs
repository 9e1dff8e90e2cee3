//! The tool that keeps writing an object, and so would undo a change that is made by hand.

use std::fmt;

use super::wire::Metadata;
use super::{Meta, Name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub tool: Tool,
    /// Empty where the object does not say.
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    Helm,
    ArgoCd,
    #[strum(serialize = "flux")]
    FluxKustomization,
    #[strum(serialize = "flux")]
    FluxHelmRelease,
    Operator,
}

impl Owner {
    /// Argo CD or Flux, by the marks that they leave.
    pub(super) fn of_gitops(metadata: &Metadata) -> Option<Self> {
        let (label, annotation) = (
            |key| metadata.labels.get(key),
            |key| metadata.annotations.get(key),
        );
        let (tool, name) = if let Some(name) = label("helm.toolkit.fluxcd.io/name") {
            (Tool::FluxHelmRelease, name)
        } else if let Some(name) = label("kustomize.toolkit.fluxcd.io/name") {
            (Tool::FluxKustomization, name)
        } else if let Some(id) = annotation("argocd.argoproj.io/tracking-id") {
            (Tool::ArgoCd, id.split(':').next()?)
        } else if metadata.is_managed_by("argocd-") {
            let instance = label("argocd.argoproj.io/instance");
            let instance = instance.or_else(|| label("app.kubernetes.io/instance"));
            (Tool::ArgoCd, instance.unwrap_or_default())
        } else {
            return None;
        };
        let name = name.into();
        Some(Self { tool, name })
    }

    /// Where a lasting change is made.
    pub fn source(&self) -> &'static str {
        match self.tool {
            Tool::Helm => "its chart or values",
            Tool::FluxHelmRelease => "its values or chart",
            Tool::ArgoCd | Tool::FluxKustomization => "its Git source",
            Tool::Operator => "its spec",
        }
    }
}

impl Meta {
    /// An operator comes first, since it may copy its own object's marks to those that it makes.
    pub fn owning_tool(&self) -> Option<Owner> {
        let (tool, name) = match (&self.owner, &self.gitops) {
            (Some(owner), _) => (Tool::Operator, owner.to_string().into()),
            (None, Some(gitops)) => (gitops.tool, gitops.name.clone()),
            (None, None) => (Tool::Helm, self.release()?.name.clone()),
        };
        Some(Owner { tool, name })
    }

    pub fn is_by_argo_cd(&self) -> bool {
        self.gitops
            .as_ref()
            .is_some_and(|it| it.tool == Tool::ArgoCd)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match self.tool {
            Tool::Helm => write!(f, "Helm release {name}"),
            Tool::ArgoCd if name.is_empty() => write!(f, "an Argo CD Application"),
            Tool::ArgoCd => write!(f, "Argo CD Application {name}"),
            Tool::FluxKustomization => write!(f, "Flux Kustomization {name}"),
            Tool::FluxHelmRelease => write!(f, "Flux HelmRelease {name}"),
            Tool::Operator => write!(f, "{name}"),
        }
    }
}
