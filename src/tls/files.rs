//! A certificate that someone else keeps in two files. They are only ever read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::Serving;

/// Polling survives the symlink swap by which the kubelet updates a mounted Secret.
const POLL: Duration = Duration::from_secs(1);

pub struct CertificateFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl CertificateFiles {
    pub async fn load(&self, serving: &Serving) -> Result<()> {
        let read =
            async |path: &Path| tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()));
        serving
            .install(&read(&self.certificate).await?, &read(&self.key).await?)
            .with_context(|| format!("cannot use {} with {}", self.certificate.display(), self.key.display()))
    }

    pub async fn reload_forever(&self, serving: &Serving) {
        let mut reported = None;
        loop {
            tokio::time::sleep(POLL).await;
            let error = self.load(serving).await.err().map(|error| format!("{error:#}"));
            if let Some(error) = error.as_ref().filter(|_| error != reported) {
                tracing::warn!(error, "keeping the previous certificate");
            }
            reported = error;
        }
    }
}
