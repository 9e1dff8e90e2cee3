//! Builds the tree from the parser's events, within limits.

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use granit_parser::{
    ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StrInput, StructureStyle,
};

use super::{Content, Dialect, Node, Pair, Span};
use crate::manifests::Flaw;
use crate::manifests::scalar::resolve;
use crate::manifests::source_file::{LARGEST, is_blank};
use crate::text::shorten;

const DEEPEST: usize = 100;
/// How many repeated keys of one document are noted.
const MAX_REPEATED: usize = 3;
/// How many times its own size a document may grow by aliases.
const MAX_GROWTH: usize = 100;

#[derive(Default)]
pub struct Parsed<'a> {
    /// Nearly always one.
    pub roots: Vec<Node<'a>>,
    /// The keys that stand again with another value. As in Helm and kubectl, the last counts.
    pub repeated: Vec<(String, Span)>,
}

pub fn parse(text: &str, dialect: Dialect) -> Result<Parsed<'_>, Flaw> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let parser = Parser::new_from_str_with_options(text, options);
    let mut builder = Builder {
        text,
        dialect,
        parser,
        anchors: HashMap::default(),
        repeated: Vec::new(),
        values: 0,
        size: 0,
        deepest: 0,
    };
    let mut roots = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => {
                return Ok(Parsed {
                    roots,
                    repeated: builder.repeated,
                });
            }
            (event, span) if event.is_node() => roots.push(builder.node(event, span, 0)?),
            _ => {}
        }
    }
}

struct Builder<'a> {
    text: &'a str,
    dialect: Dialect,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored<'a>>,
    repeated: Vec<(String, Span)>,
    /// These three count an alias as all that it stands for.
    values: usize,
    size: usize,
    deepest: usize,
}

#[derive(Clone)]
struct Anchored<'a> {
    node: Node<'a>,
    values: usize,
    size: usize,
    height: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Flaw> {
        let end = self.text.len();
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((
                event,
                Span {
                    end: span.end.byte_offset().unwrap_or(end),
                    ..Span::at(&span.start)
                },
            )),
            Some(Err(error)) => Err(syntax_flaw(self.text, &error)),
            None => Ok((
                Event::StreamEnd,
                Span {
                    start: end,
                    end,
                    line: 1,
                    column: 0,
                },
            )),
        }
    }

    fn node(&mut self, event: Event<'a>, mut span: Span, depth: usize) -> Result<Node<'a>, Flaw> {
        let (values, size, deepest) = (self.values, self.size, std::mem::take(&mut self.deepest));
        let anchor = event.anchor_id();
        self.count(
            span,
            1,
            1 + event.scalar().map_or(0, |(text, _)| text.len()),
            depth,
        )?;
        let content = match event {
            Event::Scalar(text, style, _, tag) => {
                match tag.as_ref().and_then(|tag| tag.core_suffix()) {
                    Some("int" | "float" | "bool" | "null") => resolve(text),
                    None if style == ScalarStyle::Plain => resolve(text),
                    _ => Content::Text(text),
                }
            }
            Event::SequenceStart(style, ..) => self.list(style, &mut span, depth)?,
            Event::MappingStart(style, ..) => self.map(style, &mut span, depth)?,
            Event::Alias(id) => {
                let anchored = self.anchors.get(&id).cloned();
                let anchored = anchored.ok_or_else(|| {
                    Flaw::new(span, "this alias is inside the value that it names")
                })?;
                self.count(
                    span,
                    anchored.values,
                    anchored.size,
                    depth + anchored.height,
                )?;
                anchored.node.content
            }
            _ => return Err(Flaw::new(span, "not valid YAML: a value was expected")),
        };
        let node = Node { span, content };
        if let Some(id) = anchor {
            let (values, size, height) =
                (self.values - values, self.size - size, self.deepest - depth);
            self.anchors.insert(
                id,
                Anchored {
                    node: node.clone(),
                    values,
                    size,
                    height,
                },
            );
        }
        self.deepest = self.deepest.max(deepest);
        Ok(node)
    }

    fn count(&mut self, span: Span, values: usize, size: usize, depth: usize) -> Result<(), Flaw> {
        (self.values, self.size, self.deepest) = (
            self.values + values,
            self.size + size,
            self.deepest.max(depth),
        );
        if depth > DEEPEST {
            Err(too_deep(span))
        } else if self.size > self.text.len().saturating_mul(MAX_GROWTH) {
            Err(Flaw::new(
                span,
                format!(
                    "aliases expand this document past the limit of {MAX_GROWTH} times its size"
                ),
            ))
        } else if self.values > self.dialect.max_values() || self.size > 2 * LARGEST {
            let limits = format!(
                "{} values or {} MiB",
                self.dialect.max_values(),
                (2 * LARGEST) >> 20
            );
            Err(Flaw::new(
                span,
                format!("this document expands past the limit of {limits}"),
            )
            .fix("split it with ---"))
        } else {
            Ok(())
        }
    }

    /// The next child of a collection, whose span grows to hold it.
    fn child(
        &mut self,
        style: StructureStyle,
        parent: &mut Span,
    ) -> Result<Option<(Event<'a>, Span)>, Flaw> {
        let (event, span) = self.next()?;
        // A block ends where the next thing starts, which is past any comments between them.
        if style == StructureStyle::Flow {
            parent.end = span.end;
        }
        Ok(event.is_node().then_some((event, span)))
    }

    fn list(
        &mut self,
        style: StructureStyle,
        span: &mut Span,
        depth: usize,
    ) -> Result<Content<'a>, Flaw> {
        let mut items = Vec::new();
        while let Some((event, at)) = self.child(style, span)? {
            let item = self.node(event, at, depth + 1)?;
            span.end = item.span.end;
            items.push(item);
        }
        Ok(Content::List(items.into()))
    }

    fn map(
        &mut self,
        style: StructureStyle,
        span: &mut Span,
        depth: usize,
    ) -> Result<Content<'a>, Flaw> {
        let (mut pairs, mut merged) = (Vec::<Pair>::new(), Vec::new());
        let mut positions = HashMap::<Cow<str>, usize>::default();
        while let Some((event, at)) = self.child(style, span)? {
            // `{{ x }}` is valid YAML: a map whose key is a map.
            if matches!(event, Event::MappingStart(..))
                && self
                    .text
                    .get(span.start..)
                    .is_some_and(|t| t.starts_with("{{"))
            {
                return Err(Flaw::template(Span {
                    end: span.start + 2,
                    ..*span
                }));
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = match self.node(event, at, depth + 1)? {
                Node {
                    content: Content::Text(text),
                    ..
                } => text,
                Node { span, .. } => self
                    .text
                    .get(span.start..span.end)
                    .unwrap_or_default()
                    .into(),
            };
            let (event, value_at) = self.next()?;
            let value = self.node(event, value_at, depth + 1)?;
            span.end = value.span.end.max(at.end);
            if is_merge {
                merged.extend(maps_to_merge(&value)?);
            } else if let Some(&first) = positions.get(&key) {
                let starts_an_object =
                    matches!(&*key, "apiVersion" | "kind") || !positions.contains_key("kind");
                if self.dialect == Dialect::File && depth == 0 && starts_an_object {
                    return Err(Flaw::missing_separator(&key, at));
                }
                if self.dialect == Dialect::File
                    && self.repeated.len() < MAX_REPEATED
                    && pairs[first].value.to_json() != value.to_json()
                {
                    self.repeated.push((shorten(&key, 100), at));
                }
                pairs[first].value = value;
            } else {
                positions.insert(key.clone(), pairs.len());
                pairs.push(Pair {
                    key,
                    span: Span {
                        end: span.end,
                        ..at
                    },
                    value,
                });
            }
        }
        let mut taken = HashSet::default();
        let inherited = merged.iter().flat_map(|map| map.iter());
        pairs.extend(
            inherited
                .filter(|pair| !positions.contains_key(&pair.key) && taken.insert(&pair.key))
                .cloned(),
        );
        Ok(Content::Map(pairs.into()))
    }
}

impl Span {
    fn at(marker: &granit_parser::Marker) -> Self {
        let start = marker.byte_offset().unwrap_or_default();
        Self {
            start,
            end: start,
            line: marker.line().max(1),
            column: marker.col(),
        }
    }
}

fn maps_to_merge<'a>(value: &Node<'a>) -> Result<Vec<Rc<[Pair<'a>]>>, Flaw> {
    let nodes = if let Content::List(items) = &value.content {
        items
    } else {
        std::slice::from_ref(value)
    };
    let maps = nodes.iter().map(|node| match &node.content {
        Content::Map(pairs) => Ok(pairs.clone()),
        _ => Err(Flaw::new(
            node.span,
            "only a map, or a list of maps, can be merged with <<",
        )),
    });
    maps.collect()
}

fn too_deep(span: Span) -> Flaw {
    Flaw::new(span, format!("nested past the limit of {DEEPEST} levels"))
}

/// A template's action often trips the parser only on the line after it.
fn syntax_flaw(text: &str, error: &ScanError) -> Flaw {
    let span = Span::at(error.marker());
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_deep(span);
    }
    let lines = text
        .split_inclusive('\n')
        .zip(1..=span.line)
        .scan(0, |start, (line, number)| {
            *start += line.len();
            Some((line, number, *start - line.len()))
        });
    let (mut before, mut last) = (None, None);
    lines
        .filter(|(line, ..)| !is_blank(line))
        .for_each(|line| before = last.replace(line));
    let template = [before, last]
        .into_iter()
        .flatten()
        .find_map(|(line, number, start)| {
            let (lead, _) = line
                .split_once("{{")
                .filter(|(lead, _)| !lead.contains(['"', '\'', '#']))?;
            Some(Span {
                start: start + lead.len(),
                end: start + lead.len() + 2,
                line: number,
                column: lead.chars().count(),
            })
        });
    template.map_or_else(
        || Flaw::new(span, format!("not valid YAML: {}", error.info())),
        Flaw::template,
    )
}
