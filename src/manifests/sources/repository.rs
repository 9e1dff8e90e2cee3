//! The repository that is being checked. A deploy tool's paths start at its root, and stay in it.

use std::path::{Path, PathBuf};

use super::Unrendered;
use crate::manifests::walk::real;

pub struct Repository {
    /// As it is reached from the working directory, so that reports have short paths.
    root: PathBuf,
    real_root: PathBuf,
    /// The last part of each remote's URL, which a fork has too.
    remote_names: Vec<String>,
}

impl Repository {
    /// The Git repository around a path. Without one, a folder counts as part of the working
    /// directory if it lies in that, and else as a repository of its own.
    pub fn around(path: &Path) -> Option<Self> {
        let here = real(Path::new("."));
        let start = if path == Path::new("-") {
            here.clone()
        } else {
            real(path)
        };
        let real_root = match start.ancestors().find(|it| it.join(".git").exists()) {
            Some(root) => root.to_owned(),
            None if !path.is_dir() => return None,
            None if path.is_relative() && start.starts_with(&here) => here.clone(),
            None => start,
        };
        let root = match (here.strip_prefix(&real_root), real_root.strip_prefix(&here)) {
            _ if path.is_absolute() => real_root.clone(),
            (Ok(below), _) => below
                .iter()
                .fold(".".into(), |up: PathBuf, _| up.join("..")),
            (_, Ok(below)) => below.to_owned(),
            _ => real_root.clone(),
        };
        let config = std::fs::read_to_string(real_root.join(".git/config")).unwrap_or_default();
        let urls = config
            .lines()
            .filter_map(|line| line.trim().strip_prefix("url = "));
        Some(Self {
            root,
            real_root,
            remote_names: urls.map(name_in).collect(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn holds(&self, real_path: &Path) -> bool {
        real_path.starts_with(&self.real_root)
    }

    /// The folder `path` of the repository at `url`, if that is this one. Mirrors have other URLs,
    /// so a path that exists here is taken to be meant. The root exists in every repository.
    pub(super) fn folder(&self, url: Option<&str>, path: &str) -> Result<PathBuf, Unrendered> {
        let folder = self.path(&self.root, path)?;
        let is_named = url.is_some_and(|url| self.remote_names.contains(&name_in(url)));
        let may_be_another = url.is_some() && !self.remote_names.is_empty() && !is_named;
        if folder.is_dir() && !(may_be_another && real(&folder) == self.real_root) {
            return Ok(folder);
        }
        Err(Unrendered::Unfollowed(match url {
            Some(url) if !is_named => format!(
                "its path {path} is not in this repository; check a clone of {}",
                name_in(url)
            ),
            _ => format!("its path {path} is not in this repository"),
        }))
    }

    /// Why a folder that [`Self::folder`] gave may be the wrong one.
    pub(super) fn doubt_about(&self, url: &str) -> Option<String> {
        let name = name_in(url);
        let is_other = !self.remote_names.is_empty() && !self.remote_names.contains(&name);
        is_other.then(|| format!("its source is {name}, and no Git remote here has that name"))
    }

    /// A path from `base`, or with a leading slash from the root.
    pub(super) fn path(&self, base: &Path, path: &str) -> Result<PathBuf, Unrendered> {
        let base = if path.starts_with('/') {
            &self.root
        } else {
            base
        };
        let joined = path_clean::clean(base.join(path.trim_start_matches('/')));
        self.confine(&joined)?;
        Ok(joined)
    }

    /// Links are followed.
    pub(super) fn confine(&self, path: &Path) -> Result<(), Unrendered> {
        match path.canonicalize() {
            Ok(real) if !self.holds(&real) => Err(Unrendered::Unfollowed(format!(
                "it reads {}, which is outside the repository",
                path.display()
            ))),
            _ => Ok(()),
        }
    }
}

/// A URL may hold a password, so this is all that is shown of one.
pub(super) fn name_in(url: &str) -> String {
    let url = url.trim_end_matches('/').trim_end_matches(".git");
    url.rsplit(['/', ':', '@'])
        .next()
        .unwrap_or(url)
        .to_lowercase()
}
