//! Seeded repositories. The generator only writes files, and never says what should come of them.

use fastrand::Rng;

use super::*;

const APPS: usize = 6;

/// A Deployment and its HPA, whose numbers come from `cpu` and `max`.
fn manifests(name: &str, cpu: &str, max: Value) -> [Value; 2] {
    let web = deployment(name).resources(json!({"requests": {"cpu": cpu}}));
    [hpa(name, &web).set("/spec/maxReplicas", max), web]
}

fn patch(rng: &mut Rng) -> Value {
    let operation = json!([{"op": "add", "path": "/spec/minReplicas", "value": rng.u32(1..4)}]);
    json!({"patch": operation.to_string(), "target": {"kind": "HorizontalPodAutoscaler"}})
}

fn with_component(repository: &Repository) -> Value {
    let operation = json!([{"op": "add", "path": "/spec/minReadySeconds", "value": 7}]);
    let patches = json!([{"patch": operation.to_string(), "target": {"kind": "Deployment"}}]);
    let component = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches});
    repository.put("parts/slow/kustomization.yaml", &[component]);
    json!(["../../parts/slow"])
}

/// Gives the Kustomization that the cluster starts from, which lists itself.
pub fn for_flux(seed: u64, repository: &Repository) -> Value {
    let (rng, mut children) = (&mut Rng::with_seed(seed), Vec::new());
    for name in (0..APPS).map(|n| format!("app-{n}")) {
        let (folder, has_variables) = (format!("apps/{name}"), rng.bool());
        let objects = match has_variables {
            true => manifests(
                &name,
                ["${CPU}", "${UNSET:=250m}", "${UNSET:-${CPU}}"][rng.usize(..3)],
                "${MAX}".into(),
            ),
            false => manifests(&name, "100m", rng.u32(4..9).into()),
        };
        let [hpa, web] = objects.map(|it| it.set("/metadata/namespace", "own"));
        let note = [
            "${ENV}",
            "$ENV",
            "$${ENV}",
            "a-${ENV^^}-${ENV:0:2}",
            "$$ENV",
        ][rng.usize(..5)];
        let mut web = web.pod_annotation("note", note);
        if rng.u8(..5) == 0 {
            web = web
                .annotation("kustomize.toolkit.fluxcd.io/substitute", "disabled")
                .resources(full_requests());
        }
        let kustomization =
            |resources: Value| [json!({"resources": resources, "namePrefix": "own-"})];
        match rng.u8(..4) {
            0 => repository.put(&format!("{folder}/deep/all.yml"), &[web, hpa]),
            1 => {
                repository.put(&format!("{folder}/hpa.yaml"), &[hpa]);
                repository.put(&format!("{folder}/sub/web.yaml"), &[web]);
                repository.put(
                    &format!("{folder}/sub/unlisted.yaml"),
                    &[deployment("unlisted")],
                );
                repository.put(
                    &format!("{folder}/sub/kustomization.yaml"),
                    &kustomization(json!(["web.yaml"])),
                );
            }
            2 => {
                repository.put(&format!("shared/{name}.yaml"), &[web, hpa]);
                let outside = json!([format!("../../shared/{name}.yaml")]);
                repository.put(
                    &format!("{folder}/kustomization.yaml"),
                    &kustomization(outside),
                );
            }
            _ => {
                repository.put(&format!("bases/{name}/all.yaml"), &[web, hpa]);
                repository.put(
                    &format!("bases/{name}/kustomization.yaml"),
                    &kustomization(json!(["all.yaml"])),
                );
                let base = json!([format!("../../bases/{name}")]);
                repository.put(
                    &format!("{folder}/kustomization.yaml"),
                    &kustomization(base),
                );
            }
        }

        // The root's own variable leads to each child.
        let mut child = flux_kustomization(&name, &format!("./${{APPS}}/{name}"));
        let variables = json!({"substitute": {"CPU": "300m", "MAX": rng.u32(4..20).to_string(), "ENV": "prod"}});
        for (key, value, is_set) in [
            ("postBuild", variables, has_variables),
            ("targetNamespace", "shop".into(), rng.bool()),
            ("namePrefix", "flux-".into(), rng.u8(..3) == 0),
            ("nameSuffix", "-eu".into(), rng.u8(..3) == 0),
            ("patches", json!([patch(rng)]), rng.bool()),
            ("components", with_component(repository), rng.bool()),
            (
                "images",
                json!([{"name": "app", "newTag": "2"}]),
                rng.bool(),
            ),
        ] {
            if is_set {
                child["spec"][key] = value;
            }
        }
        children.push(child);
    }
    let root = flux_kustomization("root", "./clusters/prod")
        .set("/spec/postBuild/substitute/APPS", "apps");
    repository.put("clusters/prod/apps.yaml", &children);
    repository.put(
        "clusters/prod/flux-system/sync.yaml",
        std::slice::from_ref(&root),
    );
    if rng.bool() {
        let own = json!({"resources": ["sync.yaml"]});
        repository.put("clusters/prod/flux-system/kustomization.yaml", &[own]);
    }
    root
}

/// Gives the Application and the ApplicationSets that the cluster starts from.
pub fn for_argo_cd(seed: u64, repository: &Repository, url: &str) -> Vec<Value> {
    let rng = &mut Rng::with_seed(seed);
    repository.app_chart();
    let applications =
        (0..APPS).map(|n| an_application(rng, repository, url, &format!("s{seed}-app-{n}")));
    let applications = Vec::from_iter(applications);
    // An app of apps, from a chart.
    repository.chart(
        "apps",
        "",
        "{{ range .Values.apps }}\n---\n{{ toYaml . }}\n{{ end }}",
    );
    repository.put("charts/apps/prod.yaml", &[json!({"apps": applications})]);
    let source =
        json!({"repoURL": url, "path": "charts/apps", "helm": {"valueFiles": ["prod.yaml"]}});
    let mut roots = vec![application(&format!("s{seed}-root"), source)];
    roots.extend(
        (0..2).map(|n| an_application_set(rng, repository, url, &format!("s{seed}-set-{n}"))),
    );
    repository.put("bootstrap/all.yaml", &roots);
    roots
}

fn an_application(rng: &mut Rng, repository: &Repository, url: &str, name: &str) -> Value {
    let (folder, objects) = (format!("apps/{name}"), manifests(name, "100m", 6.into()));
    let source = json!({"repoURL": url, "path": folder});
    match rng.u8(..5) {
        0 => {
            for (file, name) in [
                ("top.yaml", "top"),
                ("sub/low.yaml", "low"),
                ("sub/old.yml", "old"),
            ] {
                repository.put(&format!("{folder}/{file}"), &manifests(name, "1", 3.into()));
            }
            let directory = [
                json!({"recurse": false}),
                json!({"recurse": true}),
                json!({"recurse": true, "exclude": "*old.yml"}),
                json!({"recurse": true, "include": "{top.yaml,*.yml}"}),
            ];
            application(
                name,
                source.set("/directory", directory[rng.usize(..4)].clone()),
            )
        }
        1 => {
            repository.put(&format!("{folder}/all.yaml"), &objects);
            repository.put(
                &format!("{folder}/kustomization.yaml"),
                &[json!({"resources": ["all.yaml"], "nameSuffix": "-own"})],
            );
            let mut settings = json!({});
            for (key, value) in [
                ("namePrefix", json!("argo-")),
                ("nameSuffix", json!("-eu")),
                ("namespace", json!("elsewhere")),
                ("commonLabels", json!({"team": "shop"})),
                ("replicas", json!([{"name": name, "count": 3}])),
                ("patches", json!([patch(rng)])),
                ("components", with_component(repository)),
                ("images", json!(["app=registry.example/app:3"])),
            ] {
                if rng.bool() {
                    settings[key] = value;
                }
            }
            application(name, source.set("/kustomize", settings))
        }
        form => {
            repository.put(
                &format!("charts/app/{name}.yaml"),
                &[json!({"max": 7, "note": "own file"})],
            );
            repository.put(
                &format!("values/{name}.yaml"),
                &[json!({"max": 8, "cpu": "200m"})],
            );
            let far = if form == 2 {
                "$values"
            } else {
                ["", "../.."][rng.usize(..2)]
            };
            let files = json!([
                format!("{name}.yaml"),
                "absent.yaml",
                format!("{far}/values/{name}.yaml")
            ]);
            let mut helm = json!({"ignoreMissingValueFiles": true});
            let parameter = |name, value, is_text| json!({"name": name, "value": value, "forceString": is_text});
            let note = ["a,b", "$ARGOCD_APP_NAME", "12", "{x,y}"][rng.usize(..4)];
            for (key, value) in [
                ("releaseName", json!("renamed")),
                ("valueFiles", files),
                ("values", json!("max: 9\nnote: text\n")),
                ("valuesObject", json!({"cpu": "400m"})),
                (
                    "parameters",
                    json!([
                        parameter("note", note, rng.bool()),
                        parameter("limits.cpu", "3", true)
                    ]),
                ),
            ] {
                if rng.bool() {
                    helm[key] = value;
                }
            }
            let source = json!({"repoURL": url, "path": "charts/app", "helm": helm});
            if form != 2 {
                return application(name, source);
            }
            let mut application = application(name, Value::Null);
            application["spec"]
                .as_object_mut()
                .unwrap()
                .remove("source");
            application.set(
                "/spec/sources",
                json!([source, {"repoURL": url, "ref": "values"}]),
            )
        }
    }
}

fn an_application_set(rng: &mut Rng, repository: &Repository, url: &str, name: &str) -> Value {
    for (team, max) in [("Red_Team", "11"), ("blue", "12"), ("old", "13")] {
        repository.put(
            &format!("teams/{team}/config.yaml"),
            &[json!({"size": {"max": max}})],
        );
    }
    let is_go = rng.bool();
    let parameter = |flat: &str, nested: &str| {
        if is_go {
            format!("{{{{ {nested} }}}}")
        } else {
            format!("{{{{{flat}}}}}")
        }
    };
    let list = |elements: Value| json!({"list": {"elements": elements}});
    let environments = list(json!([{"env": "dev", "max": "4"}, {"env": "prod", "max": "40"}]));
    let git = |key: &str, entries: Value| json!({"git": {"repoURL": url, "revision": "HEAD", key: entries}});
    let folders = git(
        "directories",
        json!([{"path": "teams/*"}, {"path": "teams/old", "exclude": true}]),
    );
    let (env, max) = (parameter("env", ".env | lower"), parameter("max", ".max"));
    let team = parameter("path.basenameNormalized", ".path.basenameNormalized");
    let (generator, suffix, max) = match rng.u8(..5) {
        0 => (environments, env, max),
        1 => (folders, team, "5".to_owned()),
        2 => (
            git("files", json!([{"path": "teams/*/config.yaml"}])),
            team,
            parameter("size.max", ".size.max"),
        ),
        3 => (
            json!({"matrix": {"generators": [environments, folders]}}),
            format!("{env}-{team}"),
            max,
        ),
        _ => {
            let generators = [
                environments,
                list(json!([{"env": "prod", "max": "50"}, {"env": "other", "max": "1"}])),
            ];
            (
                json!({"merge": {"mergeKeys": ["env"], "generators": generators}}),
                env,
                max,
            )
        }
    };
    let source = json!({"repoURL": url, "path": "charts/app", "helm": {"parameters": [{"name": "max", "value": max}]}});
    let made = application(&format!("{name}-{suffix}"), source);
    let template = json!({"metadata": {"name": made["metadata"]["name"]}, "spec": made["spec"]});
    let spec = json!({"goTemplate": is_go, "generators": [generator], "template": template});
    named("argoproj.io/v1alpha1", "ApplicationSet", name, spec)
}
