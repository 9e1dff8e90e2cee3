//! What a person does with kubectl between two revisions.

use anyhow::Result;
use serde_json::json;

use super::history::{Edit, Release};
use super::manifests::MAX_REPLICAS;
use super::site::Site;
use super::tool::delete;
use crate::conformance::setup::{is_hpa, name};

impl Edit {
    /// Edits the objects of `release`, with the field managers that kubectl has.
    pub fn apply(self, site: &Site, release: &Release) -> Result<()> {
        let objects = release.objects();
        let workload = &objects[0];
        match self {
            Self::RecreateHpa => {
                for hpa in &objects {
                    if is_hpa(hpa) && name(hpa) == release.hpa {
                        delete(site, hpa)?;
                        site.api.manager("kubectl-create").create(hpa).ok()?;
                    }
                }
                Ok(())
            }
            Self::SetCpuRequest => {
                let mut stored = site.api.get(workload).json();
                let mut containers = stored["spec"]["template"]["spec"]["containers"].take();
                containers[0]["resources"]["requests"]["cpu"] = "200m".into();
                let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
                let api = site.api.manager("kubectl-edit");
                api.patch(workload, &patch).ok()
            }
            Self::Scale => {
                let path = format!("{}/scale", site.api.path(workload));
                let patch = json!({"spec": {"replicas": MAX_REPLICAS}});
                site.api.manager("kubectl").patch_path(&path, &patch).ok()
            }
        }
    }
}
