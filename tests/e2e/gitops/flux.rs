//! Kustomizations against the real `flux build`. It renders no HelmRelease, so those are held to the
//! order of values in helm-controller's source.

use testbed::Tools;

use super::*;

/// What Flux would apply, from `root` on down.
fn built_by_flux(repository: &Repository, root: Value) -> Objects {
    let (mut pending, mut seen, mut all) = (vec![root], Vec::new(), Vec::new());
    while let Some(kustomization) = pending.pop() {
        let name = text(&kustomization["metadata"]["name"]).to_owned();
        if seen.contains(&name) {
            continue;
        }
        repository.put(".next.yaml", std::slice::from_ref(&kustomization));
        let path = text(&kustomization["spec"]["path"]);
        let line = format!(
            "build kustomization {name} -n ops --path {path} --kustomization-file .next.yaml --dry-run"
        );
        let built = repository
            .run(Tools::default().program("flux").unwrap())
            .args(line.split(' '))
            .run();
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&built.assert_admitted().stdout).unwrap();
        pending.extend(
            objects
                .iter()
                .filter(|it| it["kind"] == "Kustomization")
                .cloned(),
        );
        all.extend(objects);
        seen.push(name);
    }
    by_name(&all)
}

#[test]
fn what_is_judged_is_what_flux_builds() {
    for seed in 0..repository_count() {
        let repository = Repository::new(Helm::V4);
        let root = generate::for_flux(seed, &repository);
        let (outcome, judged) = repository.judged(&[]);
        assert_eq!(
            outcome.json()["notChecked"],
            Value::Null,
            "seed {seed}: {outcome}"
        );
        assert_eq!(judged.len(), 12, "seed {seed}: {outcome}");
        assert_eq!(judged, built_by_flux(&repository, root), "seed {seed}");
    }
}

#[test]
fn a_helm_release_gets_its_name_its_values_in_order_and_its_post_renderer() {
    for helm in [Helm::V3, Helm::V4] {
        let repository = Repository::new(helm);
        repository.app_chart();
        let holding = |kind: &str, field: &str, data: Value| {
            named("v1", kind, "settings", Value::Null).set(field, data)
        };
        let lower = json!([{"op": "add", "path": "/spec/minReplicas", "value": 2}]).to_string();
        let release = helm_release("web", "./charts/app", "GitRepository")
            .set("/spec/targetNamespace", "shop")
            .set(
                "/spec/valuesFrom",
                json!([
                    {"kind": "ConfigMap", "name": "settings"},
                    {"kind": "Secret", "name": "settings", "valuesKey": "max", "targetPath": "max"},
                    {"kind": "Secret", "name": "absent", "optional": true},
                ]),
            )
            .set("/spec/values", json!({"note": "inline", "limits": null}))
            .set(
                "/spec/postRenderers/-/kustomize/patches",
                json!([{"patch": lower, "target": {"kind": "HorizontalPodAutoscaler"}}]),
            );
        repository.put("prod/release.yaml", &[release]);
        repository.put(
            "prod/settings.yaml",
            &[
                holding(
                    "ConfigMap",
                    "/data",
                    json!({"values.yaml": "{cpu: 700m, max: 6, note: from}"}),
                ),
                holding("Secret", "/data", json!({"max": "MTI="})),
            ],
        );
        // Its files take the place of the chart's own values.
        repository.write("lean.yaml", "{cpu: 1, max: 3}");
        let lean = helm_release("lean", "./charts/app", "GitRepository")
            .set("/spec/chart/spec/valuesFiles", json!(["./lean.yaml"]));
        repository.put("test/release.yaml", &[lean]);

        let (outcome, judged) = repository.judged(&[]);
        assert_eq!(
            judged.len(),
            4,
            "the chart's defaults are not judged: {outcome}"
        );
        let (pod, hpa) = (
            &judged["Deployment shop/shop-web"]["template"],
            &judged["HorizontalPodAutoscaler shop/shop-web"],
        );
        assert_eq!(
            pod["spec"]["containers"][0]["resources"],
            json!({"requests": {"cpu": "700m"}, "limits": {}})
        );
        assert_eq!(pod["metadata"]["annotations"]["note"], r#""inline""#);
        assert_eq!([&hpa["minReplicas"], &hpa["maxReplicas"]], [2, 12]);
        assert_eq!(
            judged["Deployment ops/lean"]["template"]["metadata"]["annotations"]["note"],
            "null"
        );
    }
}

#[test]
fn what_depends_on_values_that_cannot_be_read_only_warns() {
    let repository = Repository::new(Helm::V4);
    repository.app_chart();
    let release = helm_release("web", "./charts/app", "GitRepository")
        .set("/spec/values", json!({"cpu": null, "limits": null}));
    repository.put("prod/release.yaml", std::slice::from_ref(&release));
    assert_eq!(repository.check(&["."]).json()["summary"]["deny"], 2);
    let from_secret = release.set(
        "/spec/valuesFrom",
        json!([{"kind": "Secret", "name": "sealed"}]),
    );
    repository.put("prod/release.yaml", &[from_secret]);
    let outcome = repository.check(&["."]);
    assert!(
        outcome.success
            && outcome
                .stdout
                .contains("only a warning: the values in Secret sealed cannot be read"),
        "{outcome}"
    );
}

#[test]
fn nothing_outside_the_repository_is_read() {
    let (repository, outside) = (Repository::new(Helm::V4), Repository::new(Helm::V4));
    outside.put("web.yaml", &[bare()]);
    let far = outside.folder.path().join("web.yaml");
    repository.put("prod/kustomization.yaml", &[json!({"resources": [far]})]);
    std::os::unix::fs::symlink(
        outside.folder.path(),
        repository.folder.path().join(".link"),
    )
    .unwrap();
    repository.put(
        "sync.yaml",
        &[
            flux_kustomization("a", "./prod"),
            flux_kustomization("b", "./.link"),
        ],
    );
    let (outcome, judged) = repository.judged(&[]);
    assert_eq!(judged, Objects::new());
    assert_notes(
        &outcome,
        &format!(
            "Flux Kustomization a: it reads {}, which is outside",
            far.display()
        ),
    );
    assert_notes(
        &outcome,
        "Flux Kustomization b: it reads .link, which is outside",
    );
}

#[test]
fn a_cycle_that_renames_itself_is_refused() {
    let repository = Repository::new(Helm::V4);
    let again =
        flux_kustomization("next-${N}", "./loop").set("/spec/postBuild/substitute/N", "${N}x");
    repository.put("loop/next.yaml", &[again]);
    repository.put(
        "start.yaml",
        &[flux_kustomization("start", "./loop").set("/spec/postBuild/substitute/N", "x")],
    );
    assert_notes(
        &repository.check(&["."]),
        "it is part of a cycle of references",
    );
}
