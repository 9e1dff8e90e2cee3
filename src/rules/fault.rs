//! What a rule reports, and how that reads.

use std::collections::BTreeSet;

use super::RuleId;
use crate::model::{Meta, Name, ObjectRef};

#[derive(Clone, Debug)]
pub struct Fault {
    /// One sentence without its full stop, naming the objects and the field.
    pub problem: String,
    /// Ways out, the best first. Where space is short only the first ones are shown.
    pub fixes: Vec<String>,
    pub subject: Site,
    pub related: Vec<Site>,
    /// With the objects, these two tell one fault of a rule from another.
    pub container: Option<Name>,
    pub resource: Option<Name>,
    /// Not certain, or not harmful enough: it warns at any level.
    pub advisory: bool,
    /// Seen on running pods, so no write of their workload brings it about.
    pub observed: bool,
}

/// An object that a fault is about, and the place in it.
#[derive(Clone, Debug)]
pub struct Site {
    pub object: Meta,
    pub field: Field,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    /// The object as a whole.
    Name,
    /// Keys from the object's root.
    Path(&'static [&'static str]),
    /// An index into `spec.metrics`.
    Metric(usize),
    /// The pod template as a whole.
    Template,
    /// A container of the pod template.
    Container(Name),
    /// The object's own label or annotation.
    Setting(Name),
}

impl Field {
    pub const TARGET: Field = Field::Path(&["spec", "scaleTargetRef"]);
    pub const REPLICAS: Field = Field::Path(&["spec", "replicas"]);
    pub const SELECTOR: Field = Field::Path(&["spec", "selector"]);
    pub const POD_LABELS: Field = Field::Path(&["spec", "template", "metadata", "labels"]);
    pub const MIN_REPLICAS: Field = Field::Path(&["spec", "minReplicas"]);
    pub const MAX_REPLICAS: Field = Field::Path(&["spec", "maxReplicas"]);
}

impl Fault {
    pub fn new(subject: &Meta, field: Field, problem: String, fix: impl Into<String>) -> Self {
        Self {
            problem,
            fixes: vec![fix.into()],
            subject: Site { object: subject.clone(), field },
            related: Vec::new(),
            container: None,
            resource: None,
            advisory: false,
            observed: false,
        }
    }

    pub fn or(mut self, fix: impl Into<String>) -> Self {
        self.fixes.push(fix.into());
        self
    }

    pub fn with(mut self, object: &Meta, field: Field) -> Self {
        if !self.involves(&object.id) {
            self.related.push(Site { object: object.clone(), field });
        }
        self
    }

    pub fn about(self, container: Option<&str>, resource: &str) -> Self {
        Self { container: container.map(Name::new), resource: Some(resource.into()), ..self }
    }

    pub fn advisory_if(self, advisory: bool) -> Self {
        Self { advisory: self.advisory || advisory, ..self }
    }

    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        [&self.subject].into_iter().chain(&self.related)
    }

    pub fn involves(&self, id: &ObjectRef) -> bool {
        self.sites().any(|site| site.object.id == *id)
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: RuleId,
    pub fault: Fault,
}

/// What makes two findings the same one, whatever their words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity(RuleId, Vec<ObjectRef>, Option<Name>, Option<Name>);

impl Identity {
    /// Whether one of `earlier` is this finding already.
    pub fn is_in(&self, earlier: &BTreeSet<Identity>) -> bool {
        let Identity(rule, objects, container, resource) = self;
        // A partial fix can turn one container's missing request into that of the pod as a whole.
        let of_whole_pod = *rule == RuleId::MissingRequest && container.is_none();
        let mut alike = earlier.range(self..).take_while(|other| (other.0, &other.1) == (*rule, objects));
        earlier.contains(self) || (of_whole_pod && alike.any(|other| other.3 == *resource))
    }
}

impl Finding {
    pub fn identity(&self) -> Identity {
        let mut objects: Vec<ObjectRef> = self.fault.sites().map(|site| site.object.id.clone()).collect();
        objects.sort();
        Identity(self.rule, objects, self.fault.container.clone(), self.fault.resource.clone())
    }

    pub fn problem(&self) -> String {
        crate::text::printable(&self.fault.problem)
    }

    /// `[rule-id] What is wrong. Fix: what to do.` in at most `limit` bytes.
    ///
    /// Later fixes go first, then the ends of the sentences.
    pub fn message_within(&self, limit: usize) -> String {
        use crate::text::{printable, shorten};

        let room = limit.saturating_sub("[] . Fix: .".len() + self.rule.as_str().len());
        let problem = self.problem();
        let mut fixes = self.fault.fixes.iter().map(|fix| printable(fix));
        let mut fix = fixes.next().unwrap_or_default();
        for next in fixes {
            if problem.len() + fix.len() + OR.len() + next.len() <= room {
                fix = format!("{fix}{OR}{next}");
            }
        }
        let problem = shorten(&problem, room.saturating_sub(fix.len()).max(room * 2 / 5));
        format!("[{}] {problem}. Fix: {}.", self.rule, shorten(&fix, room.saturating_sub(problem.len())))
    }
}

const OR: &str = "; or ";
