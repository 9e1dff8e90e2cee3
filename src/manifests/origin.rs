//! Leads from rendered text back to a file that people can open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::kustomization::Kustomization;
use super::lines::Template;
use super::source_file::{Document, SourceFile};
use super::walk::{STDIN, is_chart, may_hold_manifests, shown, walker};
use super::yaml::{self, Dialect, Span};
use super::{YamlFile, locate, objects};
use crate::report::Location;
use crate::rules::Field;

/// How far below the working directory the chart of piped output is looked for.
const MAX_DEPTH: usize = 6;

/// One rendering, or the loose files. A set has one for each release that goes to its cluster.
#[derive(Default)]
pub struct Part {
    pub origin: Origin,
    /// Tells it from other renderings of the same origin. Empty for one with no values or name.
    pub release: String,
    /// The values file or the deployer that makes it what it is.
    pub cause: Option<Location>,
    pub is_name_guessed: bool,
    pub is_by_argo_cd: bool,
    /// Why the real rendering may differ. Its findings then only warn.
    pub doubt: Option<String>,
    /// For each of its findings.
    pub note: Option<String>,
    pub(super) templates: Mutex<HashMap<PathBuf, Option<Template>>>,
}

#[derive(Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Files,
    Chart(PathBuf),
    /// By its name.
    RemoteChart(String),
    Kustomization(Kustomization),
}

/// A field of a rendered object.
pub(super) struct Wanted<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub field: &'a Field,
}

impl Part {
    /// The chart or the kustomization that it was rendered from, or nothing for plain files.
    pub fn set(&self) -> String {
        match &self.origin {
            Origin::Chart(folder) => shown(folder),
            Origin::RemoteChart(name) => name.clone(),
            Origin::Kustomization(it) if it.file.is_file() => shown(it.folder()),
            Origin::Kustomization(_) | Origin::Files => String::new(),
        }
    }

    /// Stands for its text, which is in no file.
    pub(super) fn name(&self) -> String {
        match &self.origin {
            Origin::Kustomization(kustomization) => shown(kustomization.folder()),
            _ => self.set(),
        }
    }

    /// Where a span of a source is, or where it comes from. It shows no line.
    pub(super) fn place_of(&self, source: &SourceFile, document: Document, span: Span) -> Location {
        match self.origin_of(source, document, span) {
            Some(at) => Location::new(at.path, at.line, at.column),
            None => source.position(document, span),
        }
    }

    /// `None` where the source is a file itself, or its chart cannot be found.
    pub(super) fn origin_of(
        &self,
        source: &SourceFile,
        document: Document,
        span: Span,
    ) -> Option<Location> {
        let in_chart = source
            .helm_template(document)
            .and_then(|path| path.split_once('/'));
        let file = match &self.origin {
            Origin::Kustomization(it) if it.file.is_file() => {
                return Some(Location::new(shown(&it.file).into(), 1, 1));
            }
            Origin::Kustomization(_) | Origin::RemoteChart(_) => return self.cause.clone(),
            Origin::Chart(folder) => {
                chart_file(folder, in_chart.map_or("", |(_, template)| template))
            }
            Origin::Files if &*source.path == STDIN => {
                let (name, template) = in_chart?;
                let named = CHARTS_HERE.get(name)?;
                let folder = named
                    .iter()
                    .find(|folder| folder.join(template).is_file())
                    .or(named.first())?;
                chart_file(folder, template)
            }
            Origin::Files => return None,
        };
        let mut templates = self.templates.lock();
        let template = templates
            .entry(file)
            .or_insert_with_key(|file| Template::open(file));
        Some(
            template
                .as_ref()?
                .line_behind(source.text_of(document), span.start),
        )
    }

    /// For each field, the place in a kustomization's files that sets it, or else that defines its
    /// object.
    pub(super) fn kustomized_origins(&self, wanted: &[Wanted]) -> Vec<Option<Location>> {
        let mut best: Vec<Option<(Likelihood, Location)>> = vec![None; wanted.len()];
        let (Origin::Kustomization(kustomization), false) = (&self.origin, wanted.is_empty())
        else {
            return vec![None; wanted.len()];
        };
        let by_name = ByName::of(wanted);
        let files = kustomization
            .included
            .iter()
            .filter(|path| may_hold_manifests(path));
        for source in files.filter_map(|path| SourceFile::open(path)) {
            for document in source.documents() {
                let parsed =
                    yaml::parse(source.text_of(document), Dialect::File).unwrap_or_default();
                for found in objects::find(&parsed.roots).into_iter().flatten() {
                    let name = found.node.text(&["metadata", "name"]).unwrap_or_default();
                    for index in by_name.holding(found.kind_name(), name) {
                        let field = locate::field(found.node, wanted[index].field);
                        let likelihood = Likelihood {
                            name_length: name.len(),
                            has_the_field: field.is_some(),
                            is_whole: !found.is_partial(),
                        };
                        if best[index]
                            .as_ref()
                            .is_none_or(|(other, _)| likelihood > *other)
                        {
                            let span = field.unwrap_or_else(|| found.span());
                            best[index] = Some((likelihood, source.location(document, span)));
                        }
                    }
                }
            }
        }
        best.into_iter().map(|best| Some(best?.1)).collect()
    }
}

/// Compared field by field. Of two that are equal, the one nearer to the overlay stays.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Likelihood {
    name_length: usize,
    has_the_field: bool,
    is_whole: bool,
}

/// Finds the rendered names that hold a name, since kustomize may add a prefix and a suffix. It has
/// every ending of every name, sorted, with its kind and its index.
struct ByName<'a>(Vec<(&'a str, &'a str, usize)>);

impl<'a> ByName<'a> {
    fn of(wanted: &[Wanted<'a>]) -> Self {
        let mut endings = Vec::new();
        for (index, Wanted { kind, name, .. }) in wanted.iter().enumerate() {
            let starts = name.char_indices().take(253);
            endings.extend(starts.map(|(start, _)| (*kind, &name[start..], index)));
        }
        endings.sort_unstable();
        Self(endings)
    }

    fn holding(&self, kind: &str, name: &str) -> impl Iterator<Item = usize> {
        let first = self
            .0
            .partition_point(|(of, ending, _)| (*of, *ending) < (kind, name));
        let holds_it = move |(of, ending, _): &&(&str, &str, usize)| {
            *of == kind && !name.is_empty() && ending.starts_with(name)
        };
        self.0[first..]
            .iter()
            .take_while(holds_it)
            .map(|(.., index)| *index)
    }
}

/// The template of a packed dependency is no file, so the chart that pulls it in stands for it.
fn chart_file(folder: &Path, template: &str) -> PathBuf {
    let file = folder.join(template);
    if file.is_file() && !template.contains("..") && Path::new(template).is_relative() {
        file
    } else {
        folder.join("Chart.yaml")
    }
}

/// Helm's output names a chart by the name in its `Chart.yaml`, and not by its folder.
static CHARTS_HERE: LazyLock<BTreeMap<String, Vec<PathBuf>>> = LazyLock::new(|| {
    let mut charts: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    let entries = walker(Path::new("."))
        .max_depth(Some(MAX_DEPTH))
        .follow_links(false)
        .build()
        .flatten();
    for folder in entries
        .take(100_000)
        .map(ignore::DirEntry::into_path)
        .filter(|path| is_chart(path))
    {
        if let Ok(chart) = YamlFile::read(&folder.join("Chart.yaml"))
            && let Some(name) = chart.root["name"].as_str()
        {
            charts.entry(name.to_owned()).or_default().push(folder);
        }
    }
    charts
});
