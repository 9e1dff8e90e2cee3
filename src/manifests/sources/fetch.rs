//! Finds a chart from elsewhere: in a folder that `--chart` names, or with `--fetch` in the cache.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Renderer, Unrendered};
use crate::text::digest;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RemoteChart {
    pub name: String,
    /// A Helm repository, or the `oci://` path that `name` is under. Empty where it is unknown.
    pub repository: String,
    /// A version or a range. Empty for the latest.
    pub version: String,
    pub is_plain_http: bool,
    /// For a chart in another Git repository: that repository's name, and the path in it.
    pub in_git: Option<(String, String)>,
}

/// What this run has pulled, or why it could not.
pub(super) type Pulled = BTreeMap<RemoteChart, Result<PathBuf, String>>;

impl RemoteChart {
    pub fn in_git(repository: &str, path: &str) -> Self {
        let name = Path::new(path).file_name().and_then(|name| name.to_str());
        Self {
            name: name.unwrap_or(repository).to_owned(),
            in_git: Some((repository.to_owned(), path.to_owned())),
            ..Self::default()
        }
    }

    /// A file of the chart, from its folder. In Git, `path` starts at the repository's root.
    pub fn file(&self, path: &str) -> Result<PathBuf, Unrendered> {
        let cleaned = path_clean::clean(path);
        let chart = path_clean::clean(self.in_git.as_ref().map_or("", |(_, chart)| chart));
        let file = cleaned.strip_prefix(chart).unwrap_or(&cleaned);
        if file.is_absolute() || file.starts_with("..") {
            let why = format!("its values file {path} is outside its chart");
            return Err(Unrendered::Unfollowed(why));
        }
        Ok(file.to_owned())
    }

    pub async fn folder(&self, renderer: &Renderer) -> Result<PathBuf, Unrendered> {
        let mapped = &renderer.settings.charts;
        if let Some((repository, path)) = &self.in_git
            && let Some(clone) = mapped.get(repository)
            && !path.contains("..")
        {
            return Ok(clone.join(path.trim_start_matches('/')));
        }
        if let Some(folder) = mapped.get(&self.name) {
            return Ok(folder.clone());
        }
        let can_fetch = self.can_fetch();
        let (Some(cache), true) = (&renderer.settings.cache, can_fetch) else {
            let name = self
                .in_git
                .as_ref()
                .map_or(&self.name, |(name, _)| name)
                .clone();
            return Err(Unrendered::ChartElsewhere { name, can_fetch });
        };
        // One pull at a time, so that twenty releases of a chart ask for it once.
        let mut pulled = renderer.pulled.lock().await;
        let outcome = match pulled.get(self) {
            Some(outcome) => outcome.clone(),
            None => match self.pull(renderer, cache).await {
                Err(Unrendered::Failed(cause)) => Err(cause),
                other => Ok(other?),
            },
        };
        pulled.insert(self.clone(), outcome.clone());
        outcome.map_err(|cause| {
            Unrendered::Unfollowed(format!("Helm cannot pull {}: {cause}", self.name))
        })
    }

    /// The name becomes an argument and a folder, so it must be no flag and no path.
    fn can_fetch(&self) -> bool {
        let schemes = ["http://", "https://", "oci://"];
        schemes.iter().any(|it| self.repository.starts_with(it))
            && self.name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && !self.name.contains("..")
    }

    async fn pull(&self, renderer: &Renderer, cache: &Path) -> Result<PathBuf, Unrendered> {
        let Self {
            name,
            repository,
            version,
            ..
        } = self;
        let home = cache.join(digest(&format!("{repository} {name} {version}")));
        // A range may mean a newer chart by now.
        let numbers = version.trim_start_matches('v').split(['-', '+']).next();
        let numbers = Vec::from_iter(numbers.unwrap_or_default().split('.'));
        let is_exact = numbers.len() == 3 && numbers.iter().all(|it| it.parse::<u64>().is_ok());
        if is_exact && home.is_dir() {
            return Ok(home);
        }

        std::fs::create_dir_all(cache)?;
        let download = tempfile::tempdir_in(cache)?;
        let mut arguments = if repository.starts_with("oci://") {
            vec![format!("{}/{name}", repository.trim_end_matches('/'))]
        } else {
            vec![name.clone(), format!("--repo={repository}")]
        };
        arguments.extend([format!("--version={version}"), "--untar".to_owned()]);
        arguments.extend(self.is_plain_http.then(|| "--plain-http".to_owned()));
        let mut arguments = Vec::from_iter(arguments.into_iter().map(OsString::from));
        arguments.extend(["--untardir".into(), download.path().into()]);
        renderer.helm_pull(&arguments).await?;

        let mut unpacked = download
            .path()
            .read_dir()?
            .flatten()
            .map(|entry| entry.path());
        let chart = unpacked.find(|path| path.join("Chart.yaml").is_file());
        let chart = chart.ok_or(Unrendered::Failed("it holds no chart".to_owned()))?;
        if home.exists() {
            std::fs::rename(&home, download.path().join(".earlier"))?;
        }
        std::fs::rename(chart, &home)?;
        Ok(home)
    }
}
