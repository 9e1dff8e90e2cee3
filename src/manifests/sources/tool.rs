//! Runs the user's own Helm and kustomize. No shell is involved.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;

use super::Unrendered;
use super::fetch::Pulled;
use crate::manifests::walk::shown;
use crate::model::Name;
use crate::text::shorten;

const PATIENCE: Duration = Duration::from_mins(2);

/// What the command line says about rendering.
pub struct Settings {
    /// Each is a program and its first arguments.
    pub helm: Vec<String>,
    pub kustomize: Vec<String>,
    /// These two are for the charts that no deploy tool names.
    pub values: Vec<PathBuf>,
    pub release_name: Option<String>,
    pub namespace: Name,
    /// Folders that stand for charts from elsewhere, by name.
    pub charts: BTreeMap<String, PathBuf>,
    /// Where Helm may pull charts to. `None` without `--fetch`.
    pub cache: Option<PathBuf>,
}

pub struct Renderer {
    pub(super) settings: Settings,
    pub(super) at_once: usize,
    turns: Semaphore,
    pub(super) pulled: Mutex<Pulled>,
}

impl Renderer {
    pub fn new(settings: Settings) -> Self {
        let at_once = std::thread::available_parallelism().map_or(2, |cores| cores.get().min(8));
        Self {
            settings,
            at_once,
            turns: Semaphore::new(at_once),
            pulled: Mutex::default(),
        }
    }

    pub(super) async fn helm_template(
        &self,
        arguments: &[OsString],
    ) -> Result<Vec<u8>, Unrendered> {
        self.offline(&self.settings.helm, arguments).await
    }

    pub(super) async fn kustomize(&self, arguments: &[OsString]) -> Result<Vec<u8>, Unrendered> {
        self.offline(&self.settings.kustomize, arguments).await
    }

    /// The one call that may reach the network.
    pub(super) async fn helm_pull(&self, arguments: &[OsString]) -> Result<Vec<u8>, Unrendered> {
        let program = self.settings.helm.split(|word| word == "template").next();
        let words = [program.unwrap_or_default(), &["pull".to_owned()]].concat();
        self.run(&words, arguments, &[]).await
    }

    /// Sources with a remote part are refused before this. A dead proxy stops whatever that missed.
    async fn offline(
        &self,
        words: &[String],
        arguments: &[OsString],
    ) -> Result<Vec<u8>, Unrendered> {
        const NOWHERE: &str = "http://127.0.0.1:0";
        const NO_NETWORK: [(&str, &str); 5] = [
            ("HTTP_PROXY", NOWHERE),
            ("HTTPS_PROXY", NOWHERE),
            ("NO_PROXY", ""),
            ("no_proxy", ""),
            ("GIT_ALLOW_PROTOCOL", "none"),
        ];
        // Flags such as `--validate` or `--enable-helm` ask for the network.
        let has_own_flags = words.iter().any(|word| word.starts_with('-'));
        let variables = if has_own_flags { &[][..] } else { &NO_NETWORK };
        self.run(words, arguments, variables).await
    }

    async fn run(
        &self,
        words: &[String],
        arguments: &[OsString],
        variables: &[(&str, &str)],
    ) -> Result<Vec<u8>, Unrendered> {
        let no_tool = || Unrendered::NoTool(words.join(" "));
        let (program, first_arguments) = words.split_first().ok_or_else(no_tool)?;
        let _turn = self.turns.acquire().await;
        let mut child = Command::new(program);
        child
            .args(first_arguments)
            .args(arguments)
            // Helm looks for plugins in a folder that this cannot be. kustomize runs none unless
            // told to.
            .env("HELM_PLUGINS", "/dev/null/none")
            .envs(variables.iter().copied())
            .stdin(Stdio::null())
            .kill_on_drop(true);
        match timeout(PATIENCE, child.output()).await {
            Ok(Ok(output)) if output.status.success() => Ok(output.stdout),
            Ok(Ok(output)) => Err(Unrendered::Failed(complaint(&output))),
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => Err(no_tool()),
            Ok(Err(error)) => Err(Unrendered::Failed(format!("{program}: {error}"))),
            Err(_) => Err(Unrendered::Failed(format!(
                "{program} took over {} seconds",
                PATIENCE.as_secs()
            ))),
        }
    }
}

fn complaint(output: &std::process::Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let start = stderr
        .find("Error: ")
        .or(stderr.find("error: "))
        .map_or(0, |at| at + "Error: ".len());
    let said = stderr[start..]
        .split("Use --debug")
        .next()
        .unwrap_or_default();
    let cause = Vec::from_iter(said.split_whitespace()).join(" ");
    if cause.is_empty() {
        output.status.to_string()
    } else {
        shorten(&cause, 400)
    }
}

/// Starts with `./` or `/`, so that no tool takes it for a flag, a URL or a repository's chart.
pub(super) fn argument(path: &Path) -> OsString {
    Path::new(".").join(shown(path)).into()
}

/// Fills the folder `copy` with links to all that `original` holds, but for the names in `except`.
pub(super) fn link_entries(
    original: &Path,
    copy: &Path,
    except: &[&std::ffi::OsStr],
) -> std::io::Result<()> {
    std::fs::create_dir_all(copy)?;
    for entry in original.canonicalize()?.read_dir()? {
        let entry = entry?;
        if !except.contains(&&*entry.file_name()) {
            std::os::unix::fs::symlink(entry.path(), copy.join(entry.file_name()))?;
        }
    }
    Ok(())
}
