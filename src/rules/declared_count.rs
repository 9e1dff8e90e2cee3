//! How a manifest stops setting `spec.replicas` without losing its pods. With most tools, removing
//! the field takes the count to 1.

use super::{Action, Edit, Fix};
use crate::model::{Declared, Meta, keys};
use crate::snapshot::View;
use crate::text::shell_line;

pub(super) const ARGO_CD: &str = "add /spec/replicas to ignoreDifferences, with the sync option \
                                  RespectIgnoreDifferences=true";

/// `live` is the count that is to stay.
pub(super) fn stop_declaring(view: &View, workload: &Meta, declared: &Declared, live: i32) -> Fix {
    let prepared = |how: &str, action| {
        let text = format!("remove spec.replicas from the manifest, and {how} before you apply it");
        Fix::new(text, [Edit::new(workload, action)]).quoting_command()
    };
    match declared {
        Declared::IgnoredInDiff => "add the sync option RespectIgnoreDifferences=true, which is missing: ignoreDifferences alone only hides the drift".into(),
        _ if workload.is_by_argo_cd() => ARGO_CD.into(),
        Declared::LastApplied => prepared("run kubectl's set-last-applied", Action::ForgetReplicas),
        Declared::Applied(_) => prepared(
            "hand it to another field manager",
            Action::HandOverReplicas(live),
        ),
        // The HPA has taken the field over, or else Helm would be seen to apply it.
        Declared::InRelease {
            is_server_side: true,
            ..
        } => "remove spec.replicas from the chart".into(),
        Declared::InRelease { .. } => format!(
            "{}, then remove spec.replicas from the chart",
            preserve(view).text
        )
        .into(),
        Declared::InFile => "remove spec.replicas, but where this runs already that alone sets 1, \
                             so first see `hpa-guard rules replicas-overwrite`"
            .into(),
    }
}

/// Turns replica preservation on, which works for any writer.
pub(super) fn preserve(view: &View) -> Fix {
    let label = format!("{}=preserve", keys::REPLICAS);
    let namespace = view.namespace.name();
    if !view.environment.may_preserve_replicas() || namespace.is_empty() {
        return format!(
            "label the namespace {label} (with the chart value preserveReplicas.enabled)"
        )
        .into();
    }
    let command = shell_line([
        "kubectl",
        "label",
        "namespace",
        namespace,
        &label,
        "--overwrite",
    ]);
    format!("have the count kept, with `{command}`").into()
}
