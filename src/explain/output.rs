//! An explanation as one screen, answer first, and as JSON.

use serde_json::{Value, json};

use super::{Explanation, chain};
use crate::model::{Amounts, Resource};
use crate::report::{fixes_as_json, owner_as_json};
use crate::rules::diagnoses::{Blocker, ContainerUse, Limit, Reading};
use crate::rules::{Fault, Fix, any_of};
use crate::text::{counted, printable};

impl Explanation<'_> {
    pub fn text(&self) -> String {
        let blockers = &self.diagnosis.blockers;
        let mut lines = vec![self.headline(), String::new()];
        for Blocker { id, fault, .. } in blockers {
            lines.push(format!("[{id}] {}", fault.problem));
            lines.extend(fix_lines(&fault.fixes));
            lines.push(String::new());
        }
        let containers = chain::containers(&self.diagnosis.situation);
        for link in containers.iter().chain(&self.chain) {
            let mark: &str = link.mark.into();
            lines.push(format!("{mark:<8} {:<10} {}", link.name, link.text));
        }
        if !self.findings.is_empty() {
            lines.extend([String::new(), "Findings:".to_owned()]);
        }
        for finding in self.findings.iter().map(|judged| &judged.finding) {
            lines.push(format!("[{}] {}", finding.rule, finding.fault.problem));
            if blockers
                .iter()
                .all(|it| it.fault.problem != finding.fault.problem)
            {
                lines.extend(fix_lines(&finding.fault.fixes));
            }
        }
        let notes = self.notes();
        if !notes.is_empty() {
            lines.push(String::new());
        }
        lines.extend(notes.iter().map(|note| format!("note: {note}")));
        lines.iter().map(|line| printable(line) + "\n").collect()
    }

    fn headline(&self) -> String {
        let situation = &self.diagnosis.situation;
        let state = match self.diagnosis.blockers.first() {
            Some(blocker) => format!("is held back: {}", blocker.id),
            None if self.findings.is_empty() => "is free to scale".to_owned(),
            None => format!(
                "is free to scale, but has {}",
                counted(self.findings.len(), "finding")
            ),
        };
        format!(
            "{} {state}. Replicas: {} current, {} desired, {} reachable of {}.",
            situation.author().id,
            situation.current,
            situation.decision.desired,
            situation.reach.replicas(),
            situation.hpa.max_replicas
        )
    }

    fn notes(&self) -> Vec<String> {
        let situation = &self.diagnosis.situation;
        let history = situation.decision.history.iter().map(|why| {
            format!("the desired count is an estimate: {why}, and the API does not show them")
        });
        history
            .chain(situation.reach.caveats.iter().cloned())
            .chain(self.gaps.iter().cloned())
            .collect()
    }

    pub fn json(&self) -> Value {
        let situation = &self.diagnosis.situation;
        let (hpa, decision, reach) = (situation.hpa, &situation.decision, &situation.reach);
        let findings = self.findings.iter().map(|judged| {
            let (rule, fault) = (judged.finding.rule.as_str(), &judged.finding.fault);
            json!({
                "rule": rule, "level": judged.level.as_str(), "message": fault.problem,
                "fix": any_of(&fault.fixes), "fixes": fixes_as_json(&fault.fixes, true),
                "owner": owner(fault),
            })
        });
        let chain = self.chain.iter().map(
            |link| json!({"link": link.name, "mark": <&str>::from(link.mark), "text": link.text}),
        );
        let limited_by = match reach.limit().map(|ceiling| &ceiling.limit) {
            None => "maxReplicas",
            Some(Limit::FullQuota(_) | Limit::QuotaDemand(_)) => "quota",
            Some(Limit::Nodes(_) | Limit::Fargate) => "nodes",
        };
        json!({
            "namespace": hpa.meta.namespace,
            "name": hpa.meta.id.name,
            "target": {"kind": hpa.target.kind_name(), "name": hpa.target.name},
            "minReplicas": hpa.min_replicas,
            "maxReplicas": hpa.max_replicas,
            "currentReplicas": situation.current,
            "desiredReplicas": decision.desired,
            "dependsOnHistory": decision.history.is_some(),
            "reachableReplicas": reach.replicas(),
            "limitedBy": limited_by,
            "containers": situation.containers().iter().map(container).collect::<Value>(),
            "metrics": situation.readings.iter().map(|it| metric(it, decision.asked)).collect::<Value>(),
            "blockers": self.diagnosis.blockers.iter().map(blocker).collect::<Value>(),
            "chain": chain.collect::<Value>(),
            "findings": findings.collect::<Value>(),
            "notes": self.notes(),
        })
    }
}

/// Each command stands on a line of its own, to be pasted.
fn fix_lines(fixes: &[Fix]) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, fix) in fixes.iter().enumerate() {
        let label = if index == 0 { "Fix" } else { "Or" };
        lines.push(format!("  {label}: {}", fix.text));
        lines.extend(fix.instruction().map(|line| format!("    {line}")));
    }
    lines
}

fn blocker(Blocker { id, fault, .. }: &Blocker) -> Value {
    // Scripts run `fix` as it stands, so a command has no words around it.
    let command = fault.fixes.iter().find_map(Fix::command);
    let fix = command.unwrap_or_else(|| any_of(&fault.fixes));
    let fixes = fixes_as_json(&fault.fixes, true);
    json!({
        "id": id.to_string(), "message": fault.problem, "fix": fix, "fixes": fixes,
        "owner": owner(fault),
    })
}

fn owner(fault: &Fault) -> Option<Value> {
    let of_fix = fault.fixes.iter().find_map(Fix::owner);
    let owner = of_fix.or_else(|| fault.subject.object.owning_tool())?;
    Some(owner_as_json(&owner))
}

fn container(container: &ContainerUse) -> Value {
    let amounts = |amounts: Amounts| {
        let [cpu, memory] =
            Resource::BOTH.map(|it| Some(it.round_up(amounts.get(it)?).to_string()));
        json!({"cpu": cpu, "memory": memory})
    };
    json!({"name": container.name, "requests": amounts(container.requests), "usage": amounts(container.average)})
}

fn metric(reading: &Reading, asked: Option<i32>) -> Value {
    let (metric, proposal) = (reading.metric, reading.outcome.as_ref().ok());
    json!({
        "name": metric.name,
        "container": metric.container,
        "target": metric.measure.map(|target| metric.show(target)),
        "value": proposal.map(|proposal| metric.show(proposal.value)),
        "replicas": reading.replicas(),
        "wins": asked.is_some() && reading.replicas() == asked,
        "error": reading.outcome.as_ref().err().map(ToString::to_string),
    })
}
