//! Every command that the audit offers, for each rule's example and for generated set-ups. Each is
//! run on a copy of its own.

use std::fmt::Write;

use testbed::conformance::{Setup, Stage, generate, in_parallel};
use testbed::{RuleExample, Usage};

use super::*;

/// Stores a set-up once for each of its commands, and runs that one. Returns the rule and the
/// command of each, with `shop` for the namespace.
fn follow_each(
    cluster: &Cluster,
    flags: &[String],
    store: impl Fn(&str) -> bool,
) -> Vec<(String, String)> {
    let mut followed = Vec::new();
    loop {
        let namespace = &unique_name();
        if !store(namespace) {
            return followed;
        }
        let patient = Patient {
            cluster,
            namespace,
            flags,
        };
        let findings = patient.findings();
        let offered = findings
            .iter()
            .flat_map(|it| commands(it).into_iter().map(move |command| (it, command)));
        let offered = Vec::from_iter(offered);
        if let Some((finding, command)) = offered.get(followed.len()) {
            patient.follow(finding, command);
            followed.push((
                text(&finding["rule"]).to_owned(),
                command.replace(namespace, "shop"),
            ));
        }
        // The controller would go on syncing them.
        cluster
            .kubectl(["delete", "hpa", "--all", "-n", namespace])
            .run()
            .assert_admitted();
        if followed.len() >= offered.len() {
            return followed;
        }
    }
}

#[test]
fn each_command_for_a_broken_example_cures_it() {
    let cluster = &bed_with_crds().cluster;
    let folders = std::fs::read_dir(testbed::repository().join("deploy/examples/rules")).unwrap();
    let mut rules =
        Vec::from_iter(folders.map(|it| it.unwrap().file_name().into_string().unwrap()));
    // The API server does not store this one.
    rules.retain(|rule| rule != "invalid-hpa");
    rules.sort();
    let followed = in_parallel("examples", &rules, |rule| {
        let example = RuleExample::load(rule)?;
        let flags = &example_flags(&example.broken);
        Ok(follow_each(cluster, flags, |namespace| {
            let api = cluster.create_namespace(namespace, &[]).unwrap();
            let before = example
                .before
                .iter()
                .flat_map(|it| without_crds(cluster, &it.objects));
            for object in before.chain(&example.broken.objects) {
                let apply = cluster.kubectl(["apply", "-n", namespace, "-f", "-"]);
                apply
                    .stdin(with_stored_owner(&api, object).to_string())
                    .run()
                    .assert_admitted();
            }
            Patient {
                cluster,
                namespace,
                flags,
            }
            .wait_for_pods();
            true
        }))
    });
    let mut listing = String::new();
    for (rule, command) in followed.unwrap().concat() {
        writeln!(listing, "{rule}: {command}").unwrap();
    }
    insta::assert_snapshot!(listing);
}

#[test]
fn each_command_for_a_generated_set_up_cures_its_finding() {
    let count = std::env::var("HPA_GUARD_FIXES").map_or(30, |it| it.parse().unwrap());
    let stage = Stage::with_built_in_kinds(BINARY.as_ref()).unwrap();
    let probes = stage.cluster.api().namespace("default").dry_run();
    let is_usable =
        |setup: &Setup| setup.needs_pods && setup.objects().all(|it| probes.create(it).success);
    let setups = Vec::from_iter(generate(3).filter(is_usable).take(count));
    let followed = in_parallel("set-ups", &setups, |setup| {
        Ok(follow_each(&stage.cluster, &[], |namespace| {
            stage
                .metrics
                .set_usage(namespace, Usage::new("30m", "16Mi"));
            stage.store(setup, namespace).unwrap()
        }))
    });
    let followed = followed.unwrap().concat();
    let rules = BTreeSet::from_iter(followed.iter().map(|(rule, _)| rule));
    println!(
        "{} commands of {rules:?} in {count} set-ups",
        followed.len()
    );
    assert!(
        followed.len() >= 10 && rules.len() >= 4,
        "too few: {followed:#?}"
    );
}
