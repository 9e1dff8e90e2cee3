//! The Secret in which Helm announces a release, before it applies any of it.
//!
//! The Secret holds the chart's values and its rendered Secrets. So nothing is kept of it but the
//! facts that rules read, and no error here quotes it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use base64::read::DecoderReader;
use flate2::read::GzDecoder;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::source_file::Document;
use super::yaml::Dialect;
use super::{Item, Manifests, outline_of};
use crate::model::{Digest, Kind, Labels, Name, Outline, parse};

/// Of a release once it is decompressed, with its chart.
const MAX_BYTES: u64 = 16 << 20;
pub(super) const MAX_OBJECTS: usize = 4000;
const MAX_HOOKS: usize = 64;

pub struct ReleaseSecret {
    pub name: Name,
    pub revision: u32,
    pub status: Status,
    /// Base64 of base64 of gzip of JSON.
    data: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Installing,
    Upgrading,
    RollingBack,
    Deployed,
    Failed,
    /// Or already uninstalled.
    Uninstalling,
    /// Superseded, or a status that Helm did not have when this was written.
    Other,
}

impl Status {
    /// Whether Helm has more to write for this revision.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Installing | Self::Upgrading | Self::RollingBack)
    }
}

/// What a release's Secret holds.
pub struct HelmRevision {
    /// The release's own namespace. Flux may store the Secret in another.
    pub namespace: Name,
    /// Of the time of the release's install.
    pub install: Digest,
    pub is_server_side: bool,
    pub manifests: Manifests,
    /// How many of the sources of `manifests` are hooks. They come first.
    hooks: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnreadableRelease {
    #[error("it is not in the form that Helm 3 and 4 store")]
    Encoding,
    #[error("it is larger than {} MiB once decompressed", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it has more than {MAX_OBJECTS} objects")]
    TooManyObjects,
    #[error("one of its manifests cannot be read")]
    Manifest,
}

#[derive(Deserialize)]
struct Stored {
    namespace: Name,
    #[serde(default)]
    info: Info,
    /// Helm 3 has none, and is always client-side.
    #[serde(default)]
    apply_method: Name,
    #[serde(default)]
    manifest: String,
    #[serde(default, deserialize_with = "supplying_hooks")]
    hooks: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    first_deployed: Option<jiff::Timestamp>,
}

impl ReleaseSecret {
    /// `None` for any other Secret.
    pub fn decode(json: &str) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Secret {
            r#type: Name,
            metadata: Metadata,
            data: Data,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Metadata {
            labels: Labels,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Data {
            release: String,
        }

        let Secret {
            r#type,
            metadata: Metadata { labels },
            data,
        } = parse(json).ok()?;
        if r#type != "helm.sh/release.v1" || labels.get("owner") != Some("helm") {
            return None;
        }
        let status = match labels.get("status")? {
            "pending-install" => Status::Installing,
            "pending-upgrade" => Status::Upgrading,
            "pending-rollback" => Status::RollingBack,
            "deployed" => Status::Deployed,
            "failed" => Status::Failed,
            "uninstalling" | "uninstalled" => Status::Uninstalling,
            _ => Status::Other,
        };
        Some(Self {
            name: labels.get("name")?.into(),
            revision: labels.get("version")?.parse().ok()?,
            status,
            data: data.release,
        })
    }

    /// This takes long for a large release.
    pub fn open(&self) -> Result<HelmRevision, UnreadableRelease> {
        let as_helm_wrote_it = BASE64_STANDARD
            .decode(&self.data)
            .map_err(|_| UnreadableRelease::Encoding)?;
        let mut json = GzDecoder::new(DecoderReader::new(&*as_helm_wrote_it, &BASE64_STANDARD))
            .take(MAX_BYTES);
        let Ok(Stored {
            namespace,
            info,
            apply_method,
            manifest,
            hooks,
        }) = serde_json::from_reader(BufReader::new(&mut json))
        else {
            return Err(if json.limit() == 0 {
                UnreadableRelease::TooLarge
            } else {
                UnreadableRelease::Encoding
            });
        };

        let mut manifests = Manifests {
            dialect: Dialect::Release,
            ..Manifests::new(namespace.clone())
        };
        for hook in hooks {
            manifests.add_from_release(hook)?;
        }
        let hooks = manifests.sources.len();
        manifests.add_from_release(manifest)?;
        let installed = info.first_deployed.unwrap_or_default();
        Ok(HelmRevision {
            namespace,
            install: Digest::of(&installed.to_string()),
            is_server_side: apply_method == "ssa",
            manifests,
            hooks,
        })
    }
}

impl HelmRevision {
    /// About how many bytes it takes to judge it: its facts, its text, and as much again for each
    /// of the written and the stored pod templates.
    pub fn weight(&self) -> usize {
        const FACTS_OF_ONE_OBJECT: usize = 4 << 10;
        let text: usize = self.manifests.sources.iter().map(|it| it.size()).sum();
        3 * text + FACTS_OF_ONE_OBJECT * self.manifests.items.len()
    }

    /// The objects that Helm compares the next revision with. Hooks are not among them.
    pub fn outlines(&self) -> BTreeMap<Digest, Outline> {
        let items = self.manifests.items.iter();
        let items: Vec<&Item> = items.filter(|item| item.source >= self.hooks).collect();
        let key = |item: &Item| item.object.meta().digest();
        let mut outlines: BTreeMap<_, _> = items
            .iter()
            .map(|item| (key(item), Outline::default()))
            .collect();
        let judged = items.into_iter().filter(|item| is_judged(item));
        self.manifests.for_each_json(judged, |item, manifest| {
            outlines.insert(key(item), outline_of(item.object.id().kind, &manifest));
        });
        outlines
    }
}

fn is_judged(item: &Item) -> bool {
    item.object.id().kind.is_judged()
}

impl Manifests {
    /// Keeps the text of judged objects only. The bulk of a large release is usually ConfigMaps and
    /// CRDs, and a review would hold them for as long as it reads.
    fn add_from_release(&mut self, text: String) -> Result<(), UnreadableRelease> {
        // Counted before parsing too, since even an empty document takes memory.
        if text.matches("\n---").count() > 4 * MAX_OBJECTS {
            return Err(UnreadableRelease::TooManyObjects);
        }
        let index = self.sources.len();
        self.add("release", text.into_bytes());
        if self.items.len() > MAX_OBJECTS {
            return Err(UnreadableRelease::TooManyObjects);
        }
        if !self.errors.is_empty() {
            return Err(UnreadableRelease::Manifest);
        }
        let mut kept: Vec<&mut Document> = Vec::new();
        for item in self.items.iter_mut().filter(|item| item.source == index) {
            if is_judged(item) {
                kept.push(&mut item.document);
            } else {
                item.document = Document::default();
            }
        }
        kept.sort();
        if let Some(source) = self.sources.get_mut(index) {
            source.keep_only(kept.into_iter());
        }
        Ok(())
    }
}

/// The manifests of the hooks that can supply requests. Other hooks are no part of what the release
/// leaves.
fn supplying_hooks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Hook {
        kind: Name,
        manifest: String,
    }
    struct Hooks;

    impl<'de> Visitor<'de> for Hooks {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of hooks")
        }

        fn visit_unit<E>(self) -> Result<Vec<String>, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut hooks: A) -> Result<Vec<String>, A::Error> {
            let mut manifests = Vec::new();
            while let Some(Hook { kind, manifest }) = hooks.next_element()? {
                let supplies = [Kind::LimitRange, Kind::Vpa]
                    .iter()
                    .any(|known| known.info().name == kind);
                if supplies && manifests.len() < MAX_HOOKS {
                    manifests.push(manifest);
                }
            }
            Ok(manifests)
        }
    }

    deserializer.deserialize_any(Hooks)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;
    use serde_json::json;

    use super::*;

    fn open(release: &str) -> Result<HelmRevision, UnreadableRelease> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(release.as_bytes()).unwrap();
        let data = BASE64_STANDARD.encode(BASE64_STANDARD.encode(gzip.finish().unwrap()));
        let secret = ReleaseSecret {
            name: "shop".into(),
            revision: 1,
            status: Status::Installing,
            data,
        };
        secret.open()
    }

    fn objects(release: &str) -> Result<Vec<String>, UnreadableRelease> {
        let items = open(release)?.manifests.items;
        Ok(items.iter().map(|it| it.object.id().to_string()).collect())
    }

    fn with_manifest(manifest: &str) -> Result<Vec<String>, UnreadableRelease> {
        objects(&json!({"namespace": "shop", "manifest": manifest}).to_string())
    }

    #[test]
    fn it_has_the_manifest_as_helm_reads_it_and_the_hooks_that_supply_requests() {
        let object = |kind: &str| {
            format!(
                "apiVersion: v1\nkind: {kind}\nmetadata: {{name: first}}\nmetadata: {{name: last}}"
            )
        };
        let hook = |kind| json!({"kind": kind, "manifest": object(kind)});
        let release = json!({"namespace": "shop", "manifest": object("Service"), "hooks": [hook("Pod"), hook("LimitRange")]});
        assert_eq!(
            objects(&release.to_string()).unwrap(),
            ["LimitRange last", "Service last"]
        );
    }

    #[test]
    fn only_the_text_of_judged_objects_is_kept_and_hooks_have_no_outline() {
        let padding = "x".repeat(100_000);
        let manifest = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{a: {padding}}}}}\n---\n\
             {{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{replicas: 2, selector: {{}}}}}}"
        );
        let hook = json!({"kind": "LimitRange", "manifest": "{apiVersion: v1, kind: LimitRange, metadata: {name: a}}"});
        let release = json!({"namespace": "shop", "manifest": manifest, "hooks": [hook]});
        let revision = open(&release.to_string()).unwrap();
        assert!(revision.weight() < 10_000, "{}", revision.weight());
        let counts = revision.outlines().into_values().map(|it| it.replicas);
        assert_eq!(Vec::from_iter(counts), [Some(2)]);
    }

    #[test]
    fn what_is_past_a_limit_or_broken_is_refused_with_its_cause() {
        assert_eq!(objects("{hunter2"), Err(UnreadableRelease::Encoding));
        assert_eq!(
            objects(&" ".repeat(17 << 20)),
            Err(UnreadableRelease::TooLarge)
        );
        assert_eq!(
            with_manifest("a: [hunter2"),
            Err(UnreadableRelease::Manifest)
        );
        assert_eq!(
            with_manifest(&format!("[{}]", "0,".repeat(200_000))),
            Err(UnreadableRelease::Manifest)
        );
        assert_eq!(
            with_manifest(&"\n---".repeat(100_000)),
            Err(UnreadableRelease::TooManyObjects)
        );
        let service =
            |n| format!("---\n{{apiVersion: v1, kind: Service, metadata: {{name: s{n}}}}}\n");
        assert_eq!(
            with_manifest(&String::from_iter((0..=MAX_OBJECTS).map(service))),
            Err(UnreadableRelease::TooManyObjects)
        );
    }
}
