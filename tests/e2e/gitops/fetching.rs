//! Charts from elsewhere, from a Helm repository and an OCI registry on loopback.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::*;

/// Serves chart `app` both ways, and notes each request.
struct Server {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
    task: tokio::task::JoinHandle<()>,
}

impl Server {
    fn start() -> Self {
        let source = Repository::new(Helm::V4);
        source.app_chart();
        source
            .run(&source.helm)
            .args(["package", "charts/app"])
            .run()
            .assert_admitted();
        let archive = std::fs::read(source.folder.path().join("app-1.0.0.tgz")).unwrap();
        let chart = json!({"apiVersion": "v2", "name": "app", "version": "1.0.0"});
        let index =
            json!({"apiVersion": "v1", "entries": {"app": [chart.set("/urls/-", "app.tgz")]}});

        // By path, a media type and a body.
        let mut files = HashMap::from([
            (
                "/index.yaml".to_owned(),
                ("text/yaml", index.to_string().into_bytes()),
            ),
            ("/app.tgz".to_owned(), ("application/gzip", archive.clone())),
        ]);
        let mut store = |folder: &str, media_type: &'static str, body: Vec<u8>| {
            let described =
                json!({"mediaType": media_type, "digest": digest(&body), "size": body.len()});
            files.insert(
                format!("/v2/charts/app/{folder}/{}", digest(&body)),
                (media_type, body),
            );
            described
        };
        let config = store(
            "blobs",
            "application/vnd.cncf.helm.config.v1+json",
            chart.to_string().into(),
        );
        let layer = store(
            "blobs",
            "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
            archive,
        );
        let media_type = "application/vnd.oci.image.manifest.v1+json";
        let manifest = json!({"schemaVersion": 2, "mediaType": media_type, "config": config, "layers": [layer]});
        store("manifests", media_type, manifest.to_string().into());
        files.insert(
            "/v2/charts/app/manifests/1.0.0".to_owned(),
            (media_type, manifest.to_string().into()),
        );

        let requests = Arc::<Mutex<Vec<String>>>::default();
        let noted = requests.clone();
        let answer = async move |request: Request| {
            noted.lock().unwrap().push(request.uri().path().to_owned());
            match files.get(request.uri().path()) {
                Some((media_type, body)) => {
                    let headers = [
                        ("content-type", media_type.to_string()),
                        ("docker-content-digest", digest(body)),
                    ];
                    (headers, body.clone()).into_response()
                }
                None => StatusCode::NOT_FOUND.into_response(),
            }
        };
        let listener = testbed::block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let routes = axum::Router::new().fallback(answer);
        let task = testbed::runtime().spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self {
            address,
            requests,
            task,
        }
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn digest(body: &[u8]) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, body);
    digest
        .as_ref()
        .iter()
        .fold("sha256:".to_owned(), |text, byte| {
            text + &format!("{byte:02x}")
        })
}

#[test]
fn a_chart_from_elsewhere_is_mapped_or_fetched_and_else_only_named() {
    let server = Server::start();
    let (url, oci) = (
        format!("http://{}", server.address),
        format!("oci://{}/charts/app", server.address),
    );
    for helm in [Helm::V3, Helm::V4] {
        let repository = Repository::new(helm);
        let source = |kind, spec| named("source.toolkit.fluxcd.io/v1", kind, "fleet", spec);
        let by_reference = json!({"chartRef": {"kind": "OCIRepository", "name": "fleet"}});
        repository.put(
            "prod/all.yaml",
            &[
                source("HelmRepository", json!({"url": url})),
                source(
                    "OCIRepository",
                    json!({"url": oci, "insecure": true, "ref": {"tag": "1.0.0"}}),
                ),
                helm_release("one", "app", "HelmRepository")
                    .set("/spec/chart/spec/version", "1.0.0"),
                helm_release("two", "", "").set("/spec", by_reference),
                application(
                    "three",
                    json!({"repoURL": url, "chart": "app", "targetRevision": "1.0.0"}),
                ),
            ],
        );
        let dependency =
            format!("dependencies: [{{name: app, version: 1.0.0, repository: '{url}'}}]");
        repository.chart("umbrella", &dependency, "");
        let workloads = |flags: &[&str]| {
            repository.check(&[&["."], flags].concat()).json()["summary"]["workloads"].take()
        };

        let unfetched = repository.check(&["."]);
        assert_notes(
            &unfetched,
            "Application three, HelmRelease ops/one, HelmRelease ops/two: its chart is not in this repository; give --fetch or --chart app=FOLDER",
        );
        assert_eq!(
            unfetched.json()["notChecked"],
            json!(["charts/umbrella", "prod/all.yaml"])
        );
        let elsewhere = Repository::new(helm);
        elsewhere.app_chart();
        assert_eq!(
            workloads(&[
                "--chart",
                &format!("app={}/charts/app", elsewhere.folder.path().display())
            ]),
            4
        );
        assert_eq!(server.take_requests(), [""; 0]);

        assert_eq!(
            workloads(&["--fetch"]),
            4,
            "{}",
            repository.check(&[".", "--fetch"])
        );
        let requests = server.take_requests();
        assert_eq!(
            requests.iter().filter(|it| *it == "/app.tgz").count(),
            1,
            "{requests:?}"
        );
        assert!(
            requests.iter().any(|it| it.contains("/blobs/")),
            "{requests:?}"
        );
        assert_eq!(
            (workloads(&["--fetch"]), server.take_requests()),
            (4.into(), vec![])
        );
    }
}

#[test]
fn no_url_in_a_kustomization_or_a_schema_is_requested() {
    let (server, repository) = (Server::start(), Repository::new(Helm::V4));
    let url = format!("http://{}/x.yaml", server.address);
    let plugin = json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "p"}, "path": url});
    let in_place = serde_saphyr::to_string(&plugin).unwrap();
    let forms = [
        json!({"resources": [url]}),
        json!({"patches": [{"path": url}]}),
        json!({"patchesStrategicMerge": [url]}),
        json!({"configMapGenerator": [{"name": "a", "files": [format!("key={url}")]}]}),
        json!({"secretGenerator": [{"name": "a", "envs": [url]}]}),
        json!({"openapi": {"path": url}}),
        json!({"configurations": [url]}),
        json!({"validators": [url]}),
        json!({"replacements": [{"path": url}]}),
        json!({"transformers": ["plugin.yaml"]}),
        json!({"transformers": [in_place]}),
        json!({"transformers": ["plugins"]}),
    ];
    for (index, form) in forms.iter().enumerate() {
        repository.put(
            &format!("k{index}/kustomization.yaml"),
            std::slice::from_ref(form),
        );
        for file in ["plugin.yaml", "plugins/plugin.yaml"] {
            repository.put(&format!("k{index}/{file}"), std::slice::from_ref(&plugin));
        }
        repository.put(
            &format!("k{index}/plugins/kustomization.yaml"),
            &[json!({"resources": ["plugin.yaml"]})],
        );
    }
    repository.put("fine/web.yaml", &[deployment("web")]);
    repository.put(
        "fine/kustomization.yaml",
        &[json!({"resources": ["web.yaml"], "commonAnnotations": {"docs": url}})],
    );
    repository.app_chart();
    repository.write(
        "charts/app/values.schema.json",
        &json!({"$ref": url}).to_string(),
    );

    let report = repository.check(&["."]).json();
    assert_eq!(server.take_requests(), [""; 0]);
    assert_eq!(
        [
            &report["summary"]["notChecked"],
            &report["summary"]["workloads"]
        ],
        [forms.len(), 2],
        "{report:#}"
    );
}
