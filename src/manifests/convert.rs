//! Brings objects of old API versions to the shape that the model reads, as the API server did.

use serde_json::{Value, json};

use crate::model::Kind;

/// Where `autoscaling/v1` keeps what it has no field for.
pub const METRICS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";

/// An error starts with the path of the field at fault. The model reads an old Ingress as it is.
pub fn to_current(kind: Kind, version: &str, object: &mut Value) -> Result<(), &'static str> {
    match (kind, version) {
        (Kind::Hpa, "v2" | "v2beta2") => {}
        (Kind::Hpa, "v1" | "v2beta1") => hpa(version, object),
        (Kind::Hpa, _) => return Err("apiVersion: no such version; write autoscaling/v2"),
        (Kind::Deployment | Kind::StatefulSet | Kind::ReplicaSet | Kind::DaemonSet, "v1beta1") => {
            let selector = json!({"matchLabels": object["spec"]["template"]["metadata"]["labels"]});
            if let Some(spec) = object["spec"].as_object_mut() {
                spec.entry("selector").or_insert(selector);
            }
        }
        _ => {}
    }
    Ok(())
}

/// The API server skips an annotation that it cannot parse.
pub fn annotated_metrics(annotation: Option<&str>) -> Vec<Value> {
    annotation
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

fn hpa(version: &str, object: &mut Value) {
    let annotation = |key: &str| object["metadata"]["annotations"][key].as_str();
    let parsed = |key| {
        annotation(key)
            .and_then(|text| serde_json::from_str::<Value>(text).ok())
            .unwrap_or_default()
    };
    let (behavior, conditions) = (in_camel_case(parsed(BEHAVIOR)), parsed(CONDITIONS));

    let metrics = match (version, &object["spec"]["metrics"]) {
        ("v1", _) => {
            let cpu = object["spec"].get("targetCPUUtilizationPercentage");
            let cpu = cpu
                .map(|cpu| json!({"type": "Resource", "resource": {"name": "cpu", "targetAverageUtilization": cpu}}));
            annotated_metrics(annotation(METRICS))
                .iter()
                .chain(&cpu)
                .map(metric)
                .collect()
        }
        (_, Value::Array(metrics)) => metrics.iter().map(metric).collect(),
        (_, other) => other.clone(),
    };
    if version == "v1" {
        object["status"] = json!({"conditions": conditions.as_array()});
    }
    if let Some(spec) = object["spec"].as_object_mut() {
        spec.extend([
            ("metrics".to_owned(), metrics),
            ("behavior".to_owned(), behavior),
        ]);
    }
}

/// Go writes the keys of a behavior capitalised, and reads them either way.
fn in_camel_case(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(in_camel_case).collect(),
        Value::Object(fields) => {
            let field = |(mut key, value): (String, Value)| {
                if let Some(initial) = key.get_mut(..1) {
                    initial.make_ascii_lowercase();
                }
                (key, in_camel_case(value))
            };
            fields.into_iter().map(field).collect()
        }
        other => other,
    }
}

/// Before `v2beta2` a target had no type: the field that was set decided it.
fn metric(old: &Value) -> Value {
    let (key, source) = match old["type"].as_str() {
        Some("Resource") => ("resource", resource(&old["resource"])),
        Some("ContainerResource") => ("containerResource", resource(&old["containerResource"])),
        Some("Pods") => (
            "pods",
            custom(&old["pods"], "selector", "targetAverageValue"),
        ),
        Some("Object") => ("object", custom(&old["object"], "selector", "averageValue")),
        Some("External") => (
            "external",
            custom(&old["external"], "metricSelector", "targetAverageValue"),
        ),
        _ => return old.clone(),
    };
    json!({"type": old["type"], key: source})
}

fn resource(old: &Value) -> Value {
    let (utilization, average) = (&old["targetAverageUtilization"], &old["targetAverageValue"]);
    let r#type = if utilization.is_null() {
        "AverageValue"
    } else {
        "Utilization"
    };
    let target =
        json!({"type": r#type, "averageUtilization": utilization, "averageValue": average});
    json!({"name": old["name"], "container": old["container"], "target": target})
}

fn custom(old: &Value, selector: &str, average: &str) -> Value {
    let target = match &old[average] {
        Value::Null => json!({"type": "Value", "value": old["targetValue"]}),
        average => json!({"type": "AverageValue", "averageValue": average}),
    };
    let metric = json!({"name": old["metricName"], "selector": old[selector]});
    json!({"metric": metric, "target": target, "describedObject": old["target"]})
}
