//! Applications and ApplicationSets against Argo CD's own API server and repository server.

use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;

use testbed::{Cluster, Crd, Invocation, Process, Tools, free_address};

use super::*;

struct ArgoCd {
    _servers: [Process; 3],
    address: String,
    cluster: Arc<Cluster>,
}

impl ArgoCd {
    fn start() -> Self {
        let (cluster, tools) = (private_cluster(), Tools::default());
        for kind in ["Application", "ApplicationSet", "AppProject"] {
            Crd::plain("argoproj.io", "v1alpha1", kind)
                .install(&cluster)
                .unwrap();
        }
        let home = cluster.create_namespace("ops", &[]).unwrap();
        let own = |kind: &str, name: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}}});
        let anything =
            json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]});
        for object in [
            own("ConfigMap", "argocd-cm"),
            own("ConfigMap", "argocd-rbac-cm"),
            own("Secret", "argocd-secret"),
            named("argoproj.io/v1alpha1", "AppProject", "default", anything),
        ] {
            home.create(&object).assert_admitted();
        }

        let programs = [tools.helm(Helm::V3), tools.program("kustomize")];
        let mut path = Vec::from_iter(programs.map(|it| it.unwrap().parent().unwrap().to_owned()));
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
        let (folder, cache) = (cluster.scratch().path(), free_address().unwrap());
        let mut redis = Command::new("redis-server");
        redis.args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &cache.port().to_string(),
        ]);
        let redis =
            Process::spawn(&mut redis, folder.join("redis.log")).expect("redis-server on the PATH");
        let serve = |name: &str, flags: String| {
            let [port, metrics] = [(); 2].map(|()| free_address().unwrap().port());
            let flags = format!(
                "{flags} --address=127.0.0.1 --port={port} --metrics-address=127.0.0.1 --metrics-port={metrics} --redis={cache}"
            );
            let mut command = Command::new(tools.program("argocd").unwrap());
            command
                .args(flags.split(' '))
                .env("PATH", std::env::join_paths(&path).unwrap())
                .envs([
                    ("HOME", folder),
                    ("TMPDIR", folder),
                    ("KUBECONFIG", cluster.kubeconfig()),
                ])
                .env("ARGOCD_ASK_PASS_SOCK", folder.join("ask-pass"))
                .envs([
                    ("ARGOCD_BINARY_NAME", name),
                    ("ARGOCD_FAKE_IN_CLUSTER", "true"),
                    ("ARGOCD_GPG_ENABLED", "false"),
                ]);
            let mut server =
                Process::spawn(&mut command, folder.join(format!("{name}.log"))).unwrap();
            server
                .wait_until(name, || TcpStream::connect(("127.0.0.1", port)).is_ok())
                .unwrap();
            (server, format!("127.0.0.1:{port}"))
        };
        let (renderer, address) = serve("argocd-repo-server", "--disable-tls".to_owned());
        let flags = format!(
            "-n=ops --insecure --disable-auth --repo-server={address} --repo-server-plaintext --dex-server=127.0.0.1:0"
        );
        let (server, address) = serve("argocd-server", flags);
        Self {
            _servers: [server, renderer, redis],
            address,
            cluster,
        }
    }

    fn run(&self, arguments: &[&str]) -> Outcome {
        let command = Invocation::new(Tools::default().program("argocd").unwrap());
        let command = command
            .env("HOME", self.cluster.scratch().path())
            .args(arguments);
        command
            .args(["--plaintext", "--server", &self.address])
            .run()
    }

    /// What Argo CD would apply, from `roots` on down.
    fn objects(&self, mut pending: Vec<Value>) -> Objects {
        let mut all = Vec::new();
        while let Some(deployer) = pending.pop() {
            if deployer["kind"] == "ApplicationSet" {
                let file = self
                    .cluster
                    .scratch()
                    .write("set.json", deployer.to_string())
                    .unwrap();
                let made = self.run(&["appset", "generate", file.to_str().unwrap(), "-o", "json"]);
                let made = made.assert_admitted().json();
                pending.extend(made.as_array().cloned().unwrap_or(vec![made]));
                continue;
            }
            let name = text(&deployer["metadata"]["name"]);
            let application = named(
                "argoproj.io/v1alpha1",
                "Application",
                name,
                deployer["spec"].clone(),
            );
            self.cluster
                .api()
                .namespace("ops")
                .create(&application)
                .assert_admitted();
            // `argocd app manifests` makes this call, once a controller has looked at the Application.
            let url = format!(
                "http://{}/api/v1/applications/{name}/manifests",
                self.address
            );
            let rendered = Invocation::new("curl")
                .args(["--silent", "--max-time", "120", &url])
                .run();
            let Value::Array(manifests) = rendered.json()["manifests"].take() else {
                panic!("no manifests: {rendered}");
            };
            for manifest in &manifests {
                let mut object: Value = text(manifest).parse().unwrap();
                if object["metadata"]["namespace"].is_null() {
                    object["metadata"]["namespace"] =
                        deployer["spec"]["destination"]["namespace"].clone();
                }
                if object["kind"] == "Application" {
                    &mut pending
                } else {
                    &mut all
                }
                .push(object);
            }
        }
        by_name(&all)
    }
}

#[test]
fn what_is_judged_is_what_argo_cd_renders() {
    let argo_cd = ArgoCd::start();
    for seed in 0..repository_count() {
        let repository = Repository::new(Helm::V3);
        let url = format!("file://{}", repository.folder.path().display());
        let roots = generate::for_argo_cd(seed, &repository, &url);
        for line in [
            "init",
            "add --all",
            "-c user.name=test -c user.email=test@example.com commit -m all",
        ] {
            let git = Invocation::new("git").current_dir(repository.folder.path());
            git.args(line.split(' ')).run().assert_admitted();
        }
        let (outcome, mut judged) = repository.judged(&[]);
        // The files that no Application deploys are checked too, by themselves.
        judged.retain(|name, _| !name.contains(" default/"));
        assert_eq!(
            outcome.json()["notChecked"],
            Value::Null,
            "seed {seed}: {outcome}"
        );
        assert!(judged.len() >= 20, "seed {seed}: {outcome}");
        let real = argo_cd.objects(roots);
        for name in real.keys().chain(judged.keys()) {
            assert_eq!(judged.get(name), real.get(name), "seed {seed}: {name}");
        }
    }
}

#[test]
fn an_ignored_count_is_no_finding_only_if_a_sync_respects_that() {
    let repository = Repository::new(Helm::V4);
    repository.app_chart();
    let pinned = application(
        "web",
        json!({"repoURL": "", "path": "charts/app", "helm": {"values": "replicas: 2"}}),
    );
    let fix_for = |application: &Value| {
        repository.put("apps/web.yaml", std::slice::from_ref(application));
        repository.check(&["."]).json()["findings"][0]["fix"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    assert!(fix_for(&pinned).starts_with("add /spec/replicas to ignoreDifferences"));
    let entry = json!({"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]});
    let in_diff = pinned.set("/spec/ignoreDifferences/-", entry);
    assert!(fix_for(&in_diff).contains("RespectIgnoreDifferences=true, which is missing"));
    let respected = in_diff.set(
        "/spec/syncPolicy/syncOptions/-",
        "RespectIgnoreDifferences=true",
    );
    assert_eq!(fix_for(&respected), "");
    assert_ne!(
        fix_for(&respected.set("/spec/ignoreDifferences/0/group", "")),
        ""
    );
}

#[test]
fn a_generator_that_explodes_or_needs_a_cluster_is_named() {
    let repository = Repository::new(Helm::V4);
    let hundred =
        json!({"list": {"elements": Value::from_iter((0..100).map(|n| json!({"n": n})))}});
    let square = json!({"matrix": {"generators": [hundred, hundred]}});
    let set = |name, generator: Value| {
        named(
            "argoproj.io/v1alpha1",
            "ApplicationSet",
            name,
            json!({"generators": [generator]}),
        )
    };
    repository.put(
        "sets.yaml",
        &[
            set("huge", json!({"matrix": {"generators": [square, square]}})),
            set("fleet", json!({"clusters": {}})),
        ],
    );
    let outcome = repository.check(&["."]);
    assert_notes(
        &outcome,
        "ApplicationSet huge: it makes more than the limit of 2000 Applications",
    );
    assert_notes(
        &outcome,
        "ApplicationSet fleet: its clusters generator needs more than files",
    );
}
