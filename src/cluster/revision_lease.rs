//! Keeps each Helm release's [`RecordedRevision`] in a Lease in the guard's namespace.
//!
//! The Lease is deleted when the release is uninstalled. If the guard misses that, it is swept up
//! once no object of the release is left.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use tokio::time::sleep;

use super::lease::{self, delete_unchanged, is_older_than, renew_time};
use super::{Api, ApiError, Index, Url};
use crate::model::{Declared, Digest, Name, RecordedRevision, Release};

/// Marks a Lease as a recorded revision. Its value is the format's version.
const LABEL: (&str, &str) = ("hpa-guard.io/revision", "v1");
const RELEASE_NAME: &str = "hpa-guard.io/release-name";
const RELEASE_NAMESPACE: &str = "hpa-guard.io/release-namespace";
/// Base64 of gzip of JSON.
const RECORD: &str = "hpa-guard.io/record";

/// An object's annotations may take 256 KiB in all.
const MAX_ENCODED: usize = 240 << 10;
const MAX_DECODED: u64 = 8 << 20;
const SWEEP_EVERY: Duration = Duration::from_mins(5);
/// How long a record outlives the last object of its release, or waits for the first.
const GRACE: Duration = Duration::from_mins(15);

/// The workloads whose Helm release sets `spec.replicas`, by release and by [`Meta::digest`].
///
/// [`Meta::digest`]: crate::model::Meta::digest
pub type DeclaredCounts = foldhash::HashMap<(Release, Digest), Declared>;

#[derive(Clone)]
pub struct RevisionLeases {
    leases: kube::Api<Lease>,
    api: Api,
    namespace: Name,
}

impl RevisionLeases {
    pub fn new(client: kube::Client, api: Api, guard_namespace: &Name) -> Self {
        Self {
            leases: kube::Api::namespaced(client, guard_namespace),
            api,
            namespace: guard_namespace.clone(),
        }
    }

    pub async fn read(&self, release: &Release) -> Result<Option<RecordedRevision>, ApiError> {
        Ok(self.get(release).await?.as_ref().and_then(decode))
    }

    pub async fn store(&self, release: &Release, record: RecordedRevision) -> Result<(), ApiError> {
        let holder = record.number.to_string();
        let annotations = BTreeMap::from([
            (RELEASE_NAME.to_owned(), release.name.to_string()),
            (RELEASE_NAMESPACE.to_owned(), release.namespace.to_string()),
            (RECORD.to_owned(), encode_within_limits(record)),
        ]);
        let lease = lease::new(name_of(release), LABEL, annotations, &holder, None);
        lease::put(&self.leases, |_| lease.clone()).await
    }

    pub async fn delete(&self, release: &Release) -> Result<(), ApiError> {
        match self.get(release).await? {
            Some(lease) => delete_unchanged(&self.leases, &lease).await,
            None => Ok(()),
        }
    }

    /// Reads every record, for the audit.
    pub async fn declared_counts(&self) -> Result<DeclaredCounts, ApiError> {
        let selector = format!("{}={}", LABEL.0, LABEL.1);
        let url = Url::leases(&self.namespace).param("labelSelector", &selector);
        let counts_in = |json: &str| {
            let lease: Lease = serde_json::from_str(json).ok()?;
            let (release, record) = (release_of(&lease)?, decode(&lease)?);
            let counts = record.declared_counts();
            Some(Vec::from_iter(counts.map(|(workload, declared)| {
                ((release.clone(), workload), declared)
            })))
        };
        // Small pages, since a record may be large.
        let api = self.api.clone().with_page_size(25);
        let counts = api.list_with(url, counts_in).await?;
        Ok(counts.into_iter().flatten().flatten().collect())
    }

    pub async fn sweep_forever(&self, index: Arc<Index>) {
        let is_orphan = |lease: &Lease| {
            is_older_than(renew_time(lease), GRACE)
                && release_of(lease).is_none_or(|release| !index.may_have_objects_of(&release))
        };
        loop {
            lease::sweep(&self.leases, LABEL.0, is_orphan).await.ok();
            sleep(SWEEP_EVERY).await;
        }
    }

    async fn get(&self, release: &Release) -> Result<Option<Lease>, ApiError> {
        let url = Url::leases(&self.namespace).join(&name_of(release));
        self.api.json(url).await
    }
}

fn name_of(release: &Release) -> String {
    let digest = crate::text::digest(&format!("{}/{}", release.namespace, release.name));
    format!("hpa-guard-revision-{digest}")
}

fn release_of(lease: &Lease) -> Option<Release> {
    Some(Release {
        namespace: lease.annotations().get(RELEASE_NAMESPACE)?.into(),
        name: lease.annotations().get(RELEASE_NAME)?.into(),
    })
}

/// A release that is too large keeps only its objects and their counts.
fn encode_within_limits(mut record: RecordedRevision) -> String {
    if let Some(whole) = encode(&record) {
        return whole;
    }
    for outline in record.objects.values_mut() {
        (outline.template, outline.fields) = (None, None);
    }
    encode(&record).unwrap_or_default()
}

fn encode(record: &RecordedRevision) -> Option<String> {
    let (json, mut gzip) = (serde_json::to_vec(record).ok()?, Vec::new());
    GzEncoder::new(&*json, Compression::default())
        .read_to_end(&mut gzip)
        .ok()?;
    let encoded = BASE64_STANDARD.encode(gzip);
    (encoded.len() <= MAX_ENCODED && json.len() as u64 <= MAX_DECODED).then_some(encoded)
}

/// `None` for a format that this version does not know.
fn decode(lease: &Lease) -> Option<RecordedRevision> {
    if !lease::has_label(lease, LABEL) {
        return None;
    }
    let gzip = BASE64_STANDARD.decode(lease.annotations().get(RECORD)?);
    let mut json = Vec::new();
    GzDecoder::new(&*gzip.ok()?)
        .take(MAX_DECODED)
        .read_to_end(&mut json)
        .ok()?;
    serde_json::from_slice(&json).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Outline;

    fn stored_and_read(record: &RecordedRevision) -> RecordedRevision {
        let encoded = encode_within_limits(record.clone());
        assert!(encoded.len() <= MAX_ENCODED);
        let annotations = BTreeMap::from([(RECORD.to_owned(), encoded)]);
        decode(&lease::new("record".into(), LABEL, annotations, "1", None)).unwrap()
    }

    /// With fields that no two objects share, which is the worst case for gzip.
    fn release_of_size(objects: usize) -> RecordedRevision {
        let outline = |n| Outline {
            replicas: Some(2),
            template: Some(Digest::of(&format!("template {n}"))),
            fields: Some((0..9).map(|m| Digest::of(&format!("{n} {m}"))).collect()),
        };
        let objects = (0..objects).map(|n| (Digest::of(&n.to_string()), outline(n)));
        RecordedRevision {
            objects: objects.collect(),
            ..RecordedRevision::default()
        }
    }

    #[test]
    fn a_record_is_read_back_whole_or_past_the_limit_with_its_objects_and_counts() {
        let small = release_of_size(200);
        assert_eq!(stored_and_read(&small), small);

        let largest = stored_and_read(&release_of_size(4000));
        assert_eq!(largest.declared_counts().count(), 4000);
        assert!(largest.objects.values().all(|it| it.fields.is_none()));
    }
}
