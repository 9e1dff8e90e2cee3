//! The audit's reports for people: HTML and Markdown, by team.

use std::sync::Arc;

use testbed::{Cluster, Invocation, Scratch};

use super::*;
use crate::support::auditing::{fill, findings};

const HOSTILE: &str = "</td><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">| **b** [x](y) @all";

fn teams() -> Arc<Cluster> {
    let (cluster, web) = (private_cluster(), deployment("web"));
    let exempt = bare()
        .annotation(IGNORE, &format!("no-requests,{HOSTILE}"))
        .annotation("hpa-guard.io/ignore-reason", HOSTILE);
    fill(
        &cluster,
        "cart",
        &[("team", "shop"), ("tier", "prod")],
        [
            &web,
            &hpa("web", &web),
            &hpa("lost", &deployment("<img src=x>")),
            &hpa("second", &web),
        ],
    );
    fill(&cluster, "blog", &[("tier", "prod")], [&exempt]);
    fill(&cluster, "trial", &[("team", "shop")], [&bare()]);
    cluster
}

#[test]
fn namespaces_are_picked_and_grouped_by_label_and_hostile_text_stays_text() {
    let cluster = teams();
    let audit = |flags: &str| hpa_guard(cluster.kubeconfig(), &format!("audit {flags}"));

    let picked = audit("-l tier=prod --group-by team -o json");
    assert!(
        matches!(&findings(&picked)[..], [first, ..] if first.starts_with("deny duplicate-hpa cart/")),
        "{picked}"
    );
    let rows = picked.json()["namespaces"].take();
    assert_eq!(
        Value::from_iter(
            rows.as_array()
                .unwrap()
                .iter()
                .map(|row| json!([row["name"], row["group"]]))
        ),
        json!([["blog", null], ["cart", "shop"]])
    );
    assert!(
        audit("-l tier=none")
            .stderr
            .contains("no namespace matches tier=none")
    );

    let markdown = audit("-A --group-by team -o markdown").stdout;
    assert!(
        markdown.contains("| team=shop | 3 | 2 |")
            && markdown.contains("### Findings in team=shop"),
        "{markdown}"
    );
    assert!(
        markdown.contains(r"\| \*\*b\*\* \[x\](y)")
            && !markdown.contains("@all")
            && !markdown.replace(r"\<", "").contains('<'),
        "{markdown}"
    );

    assert_is_whole_and_harmless(&audit("-A --group-by team -o html").stdout);
}

#[test]
#[ignore = "needs Chromium: make test-browser"]
fn a_browser_shows_hostile_names_as_text() {
    let report = hpa_guard(teams().kubeconfig(), "audit -A --group-by team -o html");
    let scratch = Scratch::new().unwrap();
    let page = scratch.write("report.html", report.stdout).unwrap();
    let profile = format!(
        "--user-data-dir={}",
        scratch.path().join("profile").display()
    );
    let flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
        &profile,
    ];
    let opened = Invocation::new("chromium")
        .env("HOME", scratch.path())
        .args(flags)
        .args([format!("file://{}", page.display())])
        .run();
    assert_is_whole_and_harmless(&opened.assert_admitted().stdout);
}

#[track_caller]
fn assert_is_whole_and_harmless(dom: &str) {
    for shown in [
        "<title>hpa-guard report</title>",
        "&lt;/td&gt;&lt;script&gt;",
        "Deployment &lt;img src=x&gt;",
        "min 1, current 1, reachable 5, max 5",
        "<b>team=shop</b>",
        "Context testbed, at 127.0.0.1:",
        "<b>1</b>cannot scale now",
        r##"<a href="#duplicate-hpa">"##,
        r#"id="duplicate-hpa""#,
        r#"<pre class="command">kubectl delete hpa/"#,
    ] {
        assert!(dom.contains(shown), "{shown}: {dom}");
    }
    assert!(!dom.contains("<script") && !dom.contains("<img"), "{dom}");
}
