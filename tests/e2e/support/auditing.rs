//! For tests of the audit: its command, and users with few rights.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testbed::{Api, Cluster, Invocation, Outcome};

use super::{BINARY, Edit, eventually};

/// The words of `line` are its arguments.
pub fn hpa_guard(kubeconfig: &Path, line: &str) -> Outcome {
    Invocation::new(BINARY)
        .env("KUBECONFIG", kubeconfig)
        .args(line.split(' '))
        .run()
}

/// The same, with these objects on its standard input.
pub fn hpa_guard_with(kubeconfig: &Path, line: &str, objects: &[&Value]) -> Outcome {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    Invocation::new(BINARY)
        .env("KUBECONFIG", kubeconfig)
        .args(line.split(' '))
        .stdin(list.to_string())
        .run()
}

/// Runs a line in a shell that has the real kubectl, and no other program.
pub fn in_a_shell(cluster: &Cluster, command: &str) -> Outcome {
    let kubectl = cluster.tools().kubernetes("kubectl").unwrap();
    Invocation::new("/bin/sh")
        .args(["-c", command])
        .env("PATH", kubectl.parent().unwrap())
        .env("KUBECONFIG", cluster.kubeconfig())
        .env("KUBECACHEDIR", cluster.scratch().path().join("kubectl"))
        .env("KUBERC", "off")
        .run()
}

/// The commands in the `fixes` of a finding or a blocker.
pub fn commands(finding: &Value) -> Vec<&str> {
    let fixes = finding["fixes"].as_array().unwrap().iter();
    fixes.filter_map(|fix| fix["command"].as_str()).collect()
}

/// Each finding of a JSON report as `level rule namespace/name`.
#[track_caller]
pub fn findings(outcome: &Outcome) -> Vec<String> {
    let report = outcome.json();
    let findings = report["findings"]
        .as_array()
        .unwrap_or_else(|| panic!("no report: {outcome}"));
    let line = |finding: &Value| {
        let [level, rule, namespace, name] =
            ["level", "rule", "namespace", "name"].map(|key| text(&finding[key]));
        format!("{level} {rule} {namespace}/{name}")
    };
    findings.iter().map(line).collect()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("not a string: {value}"))
}

/// Creates a namespace with these objects, on a cluster where no webhook judges them.
#[track_caller]
pub fn fill<'v>(
    cluster: &Cluster,
    name: &str,
    labels: &[(&str, &str)],
    objects: impl IntoIterator<Item = &'v Value>,
) -> Api {
    let namespace = cluster.create_namespace(name, labels).unwrap();
    for object in objects {
        namespace.create(object).assert_admitted();
    }
    namespace
}

/// A service account in `default`, with rights in one namespace or in all.
pub struct User<'a> {
    pub kubeconfig: PathBuf,
    cluster: &'a Cluster,
    name: &'a str,
    namespace: Option<&'a str>,
}

impl<'a> User<'a> {
    pub fn new(cluster: &'a Cluster, name: &'a str, namespace: Option<&'a str>) -> Self {
        let kubectl = |line: String| cluster.kubectl(line.split(' ')).run();
        kubectl(format!("create serviceaccount {name}")).assert_clean();
        let binding = namespace.map_or("clusterrolebinding".into(), |namespace| {
            format!("rolebinding -n {namespace}")
        });
        kubectl(format!(
            "create {binding} {name} --clusterrole={name} --serviceaccount=default:{name}"
        ))
        .assert_clean();
        let token = kubectl(format!("create token {name}"));
        let kubeconfig = cluster
            .kubeconfig_for(name, token.assert_clean().stdout.trim())
            .unwrap();
        Self {
            kubeconfig,
            cluster,
            name,
            namespace,
        }
    }

    /// Replaces the user's rights: `verbs` on these core resources, and on all of these groups.
    pub fn may(&self, verbs: &[&str], core: &[&str], groups: &[&str]) {
        // A right that is new each time shows when the authorizer has caught up.
        let marker = super::unique_name();
        let rules = json!([
            {"verbs": verbs, "apiGroups": [""], "resources": core},
            {"verbs": verbs, "apiGroups": groups, "resources": ["*"]},
            {"verbs": ["get"], "apiGroups": [""], "resources": ["endpoints"], "resourceNames": [marker]},
        ]);
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules});
        self.cluster
            .api()
            .apply(&role.set("/metadata/name", self.name))
            .assert_admitted();
        let (name, namespace) = (self.name, self.namespace.unwrap_or("default"));
        let ask = format!(
            "auth can-i get endpoints/{marker} -n {namespace} \
             --as=system:serviceaccount:default:{name}"
        );
        eventually("the new rights", || {
            self.cluster.kubectl(ask.split(' ')).run().success
        });
    }
}

/// A pod that the selector of `workload` matches, though a Job made it.
pub fn stray_pod(workload: &Value) -> Value {
    let metadata =
        json!({"name": "migrate-x", "labels": workload["spec"]["selector"]["matchLabels"]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": workload["spec"]["template"]["spec"]})
        .controlled_by("batch/v1", "Job", "migrate")
}
