//! Whether KEDA will find what the triggers of a target need. Where that cannot be seen, it will.

use super::{Presence, Snapshot, View};
use crate::model::{
    Authentication, Container, Kind, Meta, Name, Need, ObjectRef, Origin, PodTemplate, Role,
    ScaledJob, Trigger, Triggers, UnsetKey,
};

/// A ScaledObject or a ScaledJob.
pub struct Triggered<'a> {
    view: &'a View<'a>,
    pub meta: &'a Meta,
    pub triggers: &'a Triggers,
    /// The pod template, with the object that holds it.
    pub template: Option<(&'a Meta, &'a PodTemplate)>,
    /// It is behind a Rollout's `workloadRef`, which KEDA does not follow.
    pub is_template_borrowed: bool,
}

/// Why KEDA finds no value for a key.
pub enum Lack<'a> {
    /// The trigger names no place to look in.
    NotSet,
    /// With the namespace that has one of that name, if any is known to.
    NoAuthentication(&'a ObjectRef, Option<&'a Name>),
    NoParameter(&'a Authentication),
    /// The Secret, and the namespace that has it.
    SecretElsewhere(&'a Authentication, &'a ObjectRef, &'a Name),
    /// The container that KEDA reads lacks the variable.
    NoVariable(&'a Name),
    /// The variable, and the container that has it, which KEDA does not read.
    VariableElsewhere(&'a Name, &'a Name),
}

impl<'a> Snapshot<'a> {
    pub fn triggered(&self) -> Vec<Triggered<'a>> {
        let view = self.view;
        if self.target.kind == Kind::ScaledJob
            && let Some(job) = view.get::<ScaledJob>(self.target).found()
        {
            return vec![Triggered {
                view,
                meta: &job.meta,
                triggers: &job.triggers,
                template: Some((&job.meta, &job.template)),
                is_template_borrowed: false,
            }];
        }
        let scaled_objects = self.hpas.iter().filter_map(|hpa| {
            Some(Triggered {
                view,
                meta: &hpa.meta,
                triggers: hpa.triggers()?,
                template: self.template(),
                is_template_borrowed: (self.workload.found())
                    .is_some_and(|it| it.workload_ref.is_some()),
            })
        });
        scaled_objects.collect()
    }
}

impl<'a> Triggered<'a> {
    /// For each need that cannot be met, a key that it lacks.
    pub fn unmet(&self) -> Vec<(&'a Trigger, &'a UnsetKey, Lack<'a>)> {
        let mut unmet = Vec::new();
        for trigger in &self.triggers.dependent {
            let lacks = trigger
                .needs
                .iter()
                .filter_map(|it| self.lack_of_need(trigger, it));
            unmet.extend(lacks.map(|(key, lack)| (trigger, key, lack)));
        }
        unmet
    }

    /// The containers that KEDA can read variables from.
    pub fn containers(&self) -> impl Iterator<Item = &'a Container> + use<'a> {
        let all = self
            .template
            .into_iter()
            .flat_map(|(_, it)| &it.spec.containers);
        all.filter(|container| container.role == Role::App)
    }

    /// A lack of the way that its author most likely meant.
    fn lack_of_need(
        &self,
        trigger: &'a Trigger,
        need: &'a Need,
    ) -> Option<(&'a UnsetKey, Lack<'a>)> {
        let mut ways = Vec::new();
        for way in need {
            let lacks = way
                .iter()
                .filter_map(|key| Some((key, self.lack(trigger, key)?)));
            let lacks = Vec::from_iter(lacks);
            if lacks.is_empty() {
                return None;
            }
            ways.push(lacks);
        }
        let was_attempted = |(key, lack): &(&UnsetKey, Lack)| {
            key.misspelt_as.is_some()
                || key.variable.is_some()
                || matches!(lack, Lack::SecretElsewhere(..))
        };
        let likeliest =
            (ways.into_iter()).min_by_key(|it| (!it.iter().any(was_attempted), it.len()))?;
        likeliest.into_iter().min_by_key(|it| !was_attempted(it))
    }

    fn lack(&self, trigger: &'a Trigger, key: &'a UnsetKey) -> Option<Lack<'a>> {
        let in_authentication = if key.origins.contains(Origin::Authentication) {
            self.lack_of_parameter(trigger, key.name)?
        } else {
            Lack::NotSet
        };
        match &key.variable {
            Some(variable) => self.lack_of_variable(variable),
            None if key.misspelt_as.is_some() => Some(Lack::NotSet),
            None => Some(in_authentication),
        }
    }

    fn lack_of_parameter(&self, trigger: &'a Trigger, parameter: &str) -> Option<Lack<'a>> {
        let Some(id) = &trigger.authentication else {
            return (!trigger.has_cluster_authentication).then_some(Lack::NotSet);
        };
        let home = |id| {
            self.view
                .environment
                .homes
                .get(id)
                .filter(|it| **it != self.meta.namespace)
        };
        let authentication = match self.view.get::<Authentication>(id) {
            Presence::Found(found) => found,
            Presence::Absent => return Some(Lack::NoAuthentication(id, home(id))),
            Presence::Unknown => return Some(Lack::NoAuthentication(id, Some(home(id)?))),
        };
        match authentication.parameters.get(parameter) {
            Some(secret) => {
                let secret = secret.as_ref()?;
                Some(Lack::SecretElsewhere(authentication, secret, home(secret)?))
            }
            None if authentication.may_have_others => None,
            None => Some(Lack::NoParameter(authentication)),
        }
    }

    fn lack_of_variable(&self, variable: &'a Name) -> Option<Lack<'a>> {
        let variables = &self.template?.1.variables;
        let wanted = self.triggers.env_container.as_ref();
        let read = (self.containers()).find(|it| wanted.is_none_or(|name| it.name == *name))?;
        if variable.is_empty()
            || (variables.may_set(&read.name, variable) && !self.is_template_borrowed)
        {
            return None;
        }
        let mut containers = self.containers();
        Some(
            match containers.find(|it| variables.sets(&it.name, variable)) {
                Some(container) => Lack::VariableElsewhere(variable, &container.name),
                None => Lack::NoVariable(&read.name),
            },
        )
    }
}
