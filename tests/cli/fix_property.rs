//! On the ways that people write YAML, `--fix` makes exactly its edits, or leaves the file alone and
//! says why.
//!
//! A seed chooses the layout of each field by its path. So the objects as they should end up, written
//! with the same seed, are the very bytes that `--fix` must produce.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::support::*;

const CASES: u64 = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Layout {
    Documents,
    List,
    Json,
    JsonList,
    /// A List in which another item has an alias or a merge key for what the fixes change.
    Aliased,
    /// The same, but the other item has the anchor.
    Merged,
}

struct Writer {
    seed: u64,
    layout: Layout,
}

impl Writer {
    fn new(seed: u64) -> Self {
        use Layout::*;
        let layouts = [
            Documents, Documents, Documents, List, Json, JsonList, Aliased, Merged,
        ];
        let layout = layouts[seed as usize % layouts.len()];
        Self { seed, layout }
    }

    /// A number below `count`, the same for a field before and after it is renamed.
    fn choose(&self, what: &str, path: &str, count: usize) -> usize {
        let mut hasher = DefaultHasher::new();
        let path = path.replace("averageUtilization", "averageValue");
        (self.seed, what, path).hash(&mut hasher);
        hasher.finish() as usize % count
    }

    fn is_json(&self) -> bool {
        matches!(self.layout, Layout::Json | Layout::JsonList)
    }

    fn objects(&self, is_fixed: bool) -> Vec<Value> {
        let name = format!("web-{}", self.seed);
        let mut objects = [DEPLOYMENT, HPA].map(|it| as_json(&it.replace("web", &name)));
        let requests = json!({"requests": {"cpu": "100m", "memory": "1Gi"}});
        objects[0]["spec"]["template"]["spec"]["containers"] =
            json!([{"name": "app", "image": "nginx", "resources": requests}]);
        let (cpu, memory) = if is_fixed {
            (
                json!({"type": "Utilization", "averageUtilization": 70}),
                "512Mi",
            )
        } else {
            let percent = [json!(70), json!("70")][self.choose("percent", "", 2)].clone();
            (
                json!({"type": "Utilization", "averageValue": percent}),
                "512m",
            )
        };
        let memory = json!({"type": "AverageValue", "averageValue": memory});
        objects[1]["spec"]["metrics"] = json!([
            {"type": "Resource", "resource": {"name": "cpu", "target": cpu}},
            {"type": "Resource", "resource": {"name": "memory", "target": memory}},
        ]);
        // Its fix removes a field, and is not safe.
        let worker = format!("worker-{}", self.seed);
        let mut scaled_object = json!({
            "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": worker},
            "spec": {"scaleTargetRef": {"name": worker}, "minReplicaCount": 2, "triggers": [{"type": "temporal"}]},
        });
        if !is_fixed {
            scaled_object["spec"]["idleReplicaCount"] = 1.into();
        }
        let deployment = as_json(&objects[0].to_string().replace(&name, &worker));
        [objects, [deployment, scaled_object]].concat()
    }

    fn file(&self, is_fixed: bool) -> Vec<u8> {
        let objects = self.objects(is_fixed);
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let each = |write: &dyn Fn(&Value, &str) -> String| {
            Vec::from_iter(
                objects
                    .iter()
                    .zip(["/0", "/1", "/2", "/3"])
                    .map(|(it, path)| write(it, path)),
            )
        };
        let root = |value: &Value, path: &str| self.block(value, path, 0).trim_start().to_owned();
        let text = match self.layout {
            Layout::Documents => format!("# é\n---\n{}", each(&root).join("\n--- # next\n")),
            Layout::List => root(&list, ""),
            Layout::Json => each(&|it, path| self.flow(it, path, 0)).join("\n"),
            Layout::JsonList => self.flow(&list, "", 0),
            Layout::Aliased | Layout::Merged => self.shared(&objects),
        };
        let text = text + ["\n", "", "\n\n"][self.choose("end", "", 3)];
        let text = text.replace('\n', ["\n", "\r\n"][self.choose("crlf", "", 2)]);
        match self.choose("encoding", "", 8) {
            0 => format!("\u{feff}{text}").into_bytes(),
            1 => (format!("\u{feff}{text}").encode_utf16())
                .flat_map(u16::to_le_bytes)
                .collect(),
            _ => text.into_bytes(),
        }
    }

    fn shared(&self, objects: &[Value]) -> String {
        let mut hpa = objects[1].clone();
        let spec = self.flow(&hpa["spec"].take(), "/spec", 4);
        let anchored = format!("&shared {spec}");
        let alias = ["*shared", "{<<: *shared}"][self.choose("merge", "", 2)];
        let item = |head: &str, spec: &str| {
            format!(
                "\n- {head}\n  metadata: {}\n  spec: {spec}",
                hpa["metadata"]
            )
        };
        let (hpa, other) = (
            "apiVersion: autoscaling/v2\n  kind: HorizontalPodAutoscaler",
            "apiVersion: example.com/v1\n  kind: Copy",
        );
        let items = match self.layout {
            Layout::Aliased => item(hpa, &anchored) + &item(other, alias),
            _ => item(other, &anchored) + &item(hpa, alias),
        };
        format!(
            "apiVersion: v1\nkind: List\nitems:\n- {}{items}",
            objects[0]
        )
    }

    /// The fields or items of a collection, each with its path and any key as it is written.
    fn children<'v>(&self, value: &'v Value, path: &str) -> Vec<(String, String, &'v Value)> {
        let Some(fields) = value.as_object() else {
            let items = value.as_array().into_iter().flatten().enumerate();
            return Vec::from_iter(items.map(|(n, it)| (format!("{path}/{n}"), String::new(), it)));
        };
        let mut fields = Vec::from_iter(fields.iter().map(|(key, value)| {
            let path = format!("{path}/{key}");
            let key = self.string(key, &format!("{path}:"));
            (path, format!("{key}:"), value)
        }));
        fields.sort_by_key(|(path, ..)| self.choose("order", path, 1 << 30));
        fields
    }

    fn string(&self, text: &str, path: &str) -> String {
        match self.choose("quotes", path, 6) {
            choice if choice == 0 || self.is_json() => format!("\"{text}\""),
            choice if choice == 1 || text == "70" => format!("'{text}'"),
            _ => text.to_owned(),
        }
    }

    fn comment(&self, path: &str) -> &str {
        let is_wanted = !self.is_json() && self.choose("comment", path, 4) == 0;
        if is_wanted { "  # 512m, {é}: 'a" } else { "" }
    }

    /// What follows a colon or a dash.
    fn block(&self, value: &Value, path: &str, column: usize) -> String {
        let children = self.children(value, path);
        if children.is_empty() || self.choose("flow", path, 5) == 0 {
            let anchor = [" ", " ", " ", " &unused "][self.choose("anchor", path, 4)];
            let anchor = if column == 0 { "" } else { anchor };
            return format!(
                "{anchor}{}{}",
                self.flow(value, path, column),
                self.comment(path)
            );
        }
        let (margin, step) = (" ".repeat(column), 2 + 2 * self.choose("indent", "", 2));
        let mut text = String::new();
        for (path, key, child) in children {
            if !path.ends_with("idleReplicaCount") && self.choose("heading", &path, 8) == 0 {
                text += &format!("\n\n{margin}# averageValue: 70");
            }
            if value.is_array() {
                let item = self.block(child, &path, column + 2);
                text += &format!("\n{margin}- {}", item.trim_start());
            } else {
                let is_flush = child.is_array()
                    && self.choose("flush", &path, 2) == 0
                    && self.choose("flow", &path, 5) != 0;
                let column = if is_flush { column } else { column + step };
                text += &format!("\n{margin}{key}{}", self.block(child, &path, column));
            }
        }
        text
    }

    fn flow(&self, value: &Value, path: &str, column: usize) -> String {
        let (open, close) = match value {
            Value::Object(_) => ('{', '}'),
            Value::Array(_) => ('[', ']'),
            Value::String(text) => return self.string(text, path),
            other => return other.to_string(),
        };
        let children = self.children(value, path);
        let entries = children.iter().map(|(path, key, child)| {
            let entry = format!("{key} {}", self.flow(child, path, column + 2));
            entry.trim_start().to_owned()
        });
        if self.choose("lines", path, 2) == 0 {
            return format!("{open}{}{close}", Vec::from_iter(entries).join(", "));
        }
        let has_last_comma = !self.is_json() && self.choose("comma", path, 2) == 0;
        let margin = " ".repeat(column);
        let lines = entries
            .zip(&children)
            .enumerate()
            .map(|(n, (entry, (path, ..)))| {
                let comma = if has_last_comma || n + 1 < children.len() {
                    ","
                } else {
                    ""
                };
                format!("\n{margin}  {entry}{comma}{}", self.comment(path))
            });
        format!("{open}{}\n{margin}{close}", String::from_iter(lines))
    }
}

#[test]
fn a_file_gets_exactly_its_edits_or_is_left_alone_with_a_reason() {
    let folder = Folder::with(&[]);
    let name = |seed| format!("{seed}.yaml");
    let read = |seed| fs::read(folder.path().join(name(seed))).unwrap();
    for seed in 0..CASES {
        folder.write(&name(seed), Writer::new(seed).file(false));
    }
    // Named files are read strictly, so none can be passed over.
    let names = Vec::from_iter((0..CASES).map(name)).join(" ");
    let command = format!("check --fix --unsafe-fixes -o json {names}");
    let report = folder.run(&command).json();
    assert_eq!(report["errors"], json!([]));

    let mut edited = BTreeMap::<Layout, u64>::new();
    for seed in 0..CASES {
        let (writer, found) = (Writer::new(seed), read(seed));
        let findings = report["findings"].as_array().unwrap().iter();
        let left = Vec::from_iter(findings.filter(|it| it["file"] == name(seed)));
        if found == writer.file(false) {
            let says_why = |it: &&Value| it["notes"].to_string().contains("not fixed: ");
            assert!(
                !left.is_empty() && left.iter().all(says_why),
                "seed {seed}: {left:#?}"
            );
        } else {
            let expected = writer.file(true);
            let [found_text, expected_text] =
                [&found, &expected].map(|it| String::from_utf8_lossy(it));
            assert!(
                found == expected && left.is_empty(),
                "seed {seed}:\n{found_text}\nexpected:\n{expected_text}\n{left:#?}"
            );
            *edited.entry(writer.layout).or_default() += 1;
        }
    }
    let eighth = CASES / 8;
    let all_but_the_shared = [
        (Layout::Documents, 3 * eighth),
        (Layout::List, eighth),
        (Layout::Json, eighth),
        (Layout::JsonList, eighth),
    ];
    assert_eq!(edited, all_but_the_shared.into());

    let before = Vec::from_iter((0..CASES).map(read));
    assert_eq!(folder.run(&command).json()["fixed"], 0);
    assert!((0..CASES).map(read).eq(before));
}
