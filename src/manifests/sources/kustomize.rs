//! Has kustomize build a folder. Deploy tools edit its kustomization first, which is done here in a
//! copy made of links.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::substitute::{Variables, substitute};
use super::tool::{argument, link_entries};
use super::{Renderer, Repository, Unrendered, items};
use crate::manifests::kustomization::{FILE_NAMES, Kustomization};
use crate::manifests::walk::real;

#[derive(Clone)]
pub(super) struct Build {
    pub kustomization: Kustomization,
    /// What a deploy tool has made of the kustomization's file.
    edited: Option<Value>,
    /// Flux's `postBuild`.
    pub variables: Option<Variables>,
}

impl Build {
    pub fn plain(kustomization: Kustomization) -> Self {
        Self {
            kustomization,
            edited: None,
            variables: None,
        }
    }

    /// Builds `folder` as if its kustomization were `edited`. It may load any file of the
    /// repository.
    pub fn edited(
        repository: &Repository,
        folder: &Path,
        edited: Value,
    ) -> Result<Self, Unrendered> {
        let kustomization = Kustomization::of(folder, edited.clone());
        for path in &kustomization.included {
            repository.confine(path)?;
        }
        Ok(Self {
            edited: Some(edited),
            ..Self::plain(kustomization)
        })
    }

    /// The text, and any reason to doubt it.
    pub async fn render(
        &self,
        renderer: &Renderer,
    ) -> Result<(Vec<u8>, Option<String>), Unrendered> {
        if self.kustomization.has_remote_part {
            return Err(Unrendered::Remote);
        }
        let folder = self.kustomization.folder();
        let Some(edited) = &self.edited else {
            return Ok((renderer.kustomize(&[argument(folder)]).await?, None));
        };
        let scratch = tempfile::tempdir()?;
        let copy = self.copy_into(scratch.path())?;
        std::fs::write(copy.join(FILE_NAMES[0]), edited.to_string())?;
        let unrestricted = OsString::from("--load-restrictor=LoadRestrictionsNone");
        let text = match renderer.kustomize(&[argument(&copy), unrestricted]).await {
            Err(Unrendered::Failed(cause)) => {
                let (copy, folder) = (copy.to_string_lossy(), folder.to_string_lossy());
                return Err(Unrendered::Failed(cause.replace(&*copy, &folder)));
            }
            outcome => outcome?,
        };
        Ok(match &self.variables {
            Some(variables) => substitute(&String::from_utf8_lossy(&text), variables),
            None => (text, None),
        })
    }

    /// Copies the folder, and those above it as far as `../` paths lead.
    fn copy_into(&self, scratch: &Path) -> Result<PathBuf, Unrendered> {
        let folder = real(self.kustomization.folder());
        let included = self.kustomization.real_paths();
        let holds_all = |top: &&Path| included.iter().all(|path| path.starts_with(top));
        let top = folder.ancestors().find(holds_all).unwrap_or(&folder);
        // A path may go up a step too far, and come back by name.
        let (mut original, mut copy) = (top.parent().unwrap_or(top).to_owned(), real(scratch));
        for name in folder
            .strip_prefix(&original)
            .unwrap_or(&folder)
            .to_owned()
            .iter()
        {
            if original.starts_with(top) {
                link_entries(&original, &copy, &[name])?;
            }
            original.push(name);
            copy.push(name);
        }
        link_entries(&folder, &copy, &FILE_NAMES.map(OsStr::new))?;
        Ok(copy)
    }
}

/// Adds to a list of a kustomization.
pub(super) fn append(
    kustomization: &mut Value,
    key: &str,
    entries: impl IntoIterator<Item = Value>,
) {
    let all: Value = items(&kustomization[key])
        .iter()
        .cloned()
        .chain(entries)
        .collect();
    if !items(&all).is_empty() {
        kustomization[key] = all;
    }
}

/// Those of a deploy tool's patches that are written in place.
pub(super) fn inline_patches(patches: &Value) -> impl Iterator<Item = Value> {
    let inline = items(patches).iter().filter(|it| it["patch"].is_string());
    inline.map(|it| match &it["target"] {
        Value::Null => json!({"patch": it["patch"]}),
        target => json!({"patch": it["patch"], "target": target}),
    })
}

/// Runs the `patches` and `images` of a Flux post-renderer over Helm's output.
pub(super) async fn post_render(
    renderer: &Renderer,
    text: Vec<u8>,
    settings: &Value,
) -> Result<Vec<u8>, Unrendered> {
    let scratch = tempfile::tempdir()?;
    let mut kustomization = json!({"resources": ["rendered.yaml"]});
    append(
        &mut kustomization,
        "patches",
        inline_patches(&settings["patches"]),
    );
    append(
        &mut kustomization,
        "images",
        items(&settings["images"]).to_vec(),
    );
    std::fs::write(scratch.path().join("rendered.yaml"), text)?;
    std::fs::write(
        scratch.path().join(FILE_NAMES[0]),
        kustomization.to_string(),
    )?;
    renderer.kustomize(&[argument(scratch.path())]).await
}
