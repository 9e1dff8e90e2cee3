//! `hpa-guard check`: judges manifests before they are applied.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};

use super::kube_options::KubeOptions;
use super::render_options::RenderOptions;
use super::rule_options::RuleOptions;
use crate::check::{self, Baseline, Fixer, Outcome};
use crate::cluster::Cluster;
use crate::manifests::{KUBECTL, Manifests, Piped};
use crate::model::Name;
use crate::report::{Entry, Failure, Location, Output, Report};
use crate::text::{counted, printable};

/// A fix that overlaps another waits for the next pass. This many means that two undo each other.
const MAX_PASSES: usize = 10;

#[derive(clap::Args)]
#[command(mut_args = needs_cluster)]
#[command(group = clap::ArgGroup::new("fixing").multiple(true).conflicts_with("write_baseline"))]
pub struct Check {
    /// Files, folders, charts, kustomizations, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The namespace of objects that name none [default: default; with --cluster, the context's]
    #[arg(long, short, value_parser = super::audit::namespace)]
    namespace: Option<Name>,

    /// Pass over the findings that this file holds
    #[arg(long, value_name = "FILE", conflicts_with = "write_baseline")]
    baseline: Option<PathBuf>,

    /// Write the present findings to this file, and pass over them
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,

    /// Exit with 2 if a release, a chart or a file was not checked
    #[arg(long, conflicts_with = "diff")]
    fail_on_unchecked: bool,

    /// Make the safe fixes in the files, and report what is left
    #[arg(long, group = "fixing")]
    fix: bool,

    /// Print what --fix would change as a diff, and write nothing. Exits with 1 if there is one
    #[arg(long, group = "fixing", conflicts_with_all = ["output", "fail_on"])]
    diff: bool,

    /// With --fix or --diff: also make the fixes that somebody should review
    #[arg(long, requires = "fixing")]
    unsafe_fixes: bool,

    /// Also write the objects that were judged to this file, as lines of JSON
    #[arg(long, value_name = "FILE")]
    write_objects: Option<PathBuf>,

    /// Lay the files over the live cluster, which is only read, and predict the webhook's verdict
    #[arg(long)]
    cluster: bool,

    /// With --cluster: who will apply the files, such as helm or argocd-controller
    #[arg(long, default_value = KUBECTL, value_name = "NAME", requires = "cluster")]
    field_manager: String,

    /// Dry-run a workload's pod, with your own rights, to see what webhooks and policies add to it
    #[arg(long, requires = "cluster")]
    pod_preview: bool,

    #[command(flatten)]
    kube: KubeOptions,

    #[command(flatten)]
    render: RenderOptions,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    rules: RuleOptions,
}

impl Check {
    pub async fn run(self) -> Result<ExitCode> {
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        let baseline = baseline.unwrap_or_default();
        let mut piped = Piped::new();
        if self.diff {
            let (report, mut fixer) = self.check(&baseline, &mut piped).await?;
            let outcome = fixer.apply(&report, self.unsafe_fixes);
            return print_diff(&fixer.diff(), &report, &outcome);
        }
        let mut report = if self.fix {
            self.fix(&baseline, &mut piped).await?
        } else {
            self.check(&baseline, &mut piped).await?.0
        };
        if let Some(path) = &self.write_baseline {
            write_baseline(path, &mut report)?;
        } else if self.baseline.is_some() {
            baseline.apply(&mut report);
        }
        if self.fail_on_unchecked && !report.not_checked.is_empty() {
            let paths = report.not_checked.join(", ");
            report.errors.push(Failure {
                help: Some("see the notes, or leave a path out with --exclude".into()),
                ..Failure::new(format!("not checked in full: {paths}"))
            });
        }
        self.output.finish(report)
    }

    /// Checks and fixes until nothing is left to fix, so the report is of the files as they end up.
    async fn fix(&self, baseline: &Baseline, piped: &mut Piped) -> Result<Report> {
        let (mut fixed, mut passes) = (Vec::new(), 0);
        let (mut report, outcome) = loop {
            let (mut report, mut fixer) = self.check(baseline, piped).await?;
            let mut outcome = fixer.apply(&report, self.unsafe_fixes);
            if !fixer.has_edits() {
                break (report, outcome);
            }
            passes += 1;
            let written = if passes > MAX_PASSES {
                Err(anyhow!("fixes were still left after {MAX_PASSES} passes"))
            } else {
                fixer.write()
            };
            if let Err(error) = written {
                report.errors.push(Failure::new(format!("{error:#}")));
                break (report, outcome);
            }
            fixed.append(&mut outcome.fixed);
        };

        for (index, why) in &outcome.refused {
            report.findings[*index]
                .notes
                .push(format!("not fixed: {why}"));
        }
        let left = BTreeSet::from_iter(report.findings.iter().map(Entry::fingerprint));
        let count = fixed.iter().filter(|it| !left.contains(it)).count();
        report.fix_summary = Some(summary("Fixed", count, &outcome));
        report.extra.insert("fixed".to_owned(), count.into());
        Ok(report)
    }

    /// The report still has the findings that the baseline hides.
    async fn check(&self, baseline: &Baseline, piped: &mut Piped) -> Result<(Report, Fixer)> {
        let needs_edits = self.fix || self.diff || self.output.shows_replacements();
        let fixer = RefCell::new(Fixer::default());
        let with_fixes = |manifests: &Manifests, report: Report| {
            if needs_edits {
                fixer.borrow_mut().add_set(manifests, &report, baseline);
            }
            report
        };
        let mut report = if self.cluster {
            self.against_the_cluster(piped, with_fixes).await?
        } else {
            self.by_themselves(piped, with_fixes).await?
        };
        let mut fixer = fixer.into_inner();
        if self.output.shows_replacements() {
            fixer.describe(&mut report);
        }
        Ok((report, fixer))
    }

    async fn by_themselves(
        &self,
        piped: &mut Piped,
        with_fixes: impl Fn(&Manifests, Report) -> Report,
    ) -> Result<Report> {
        let options = self.rules.options()?;
        let policy = options.policy();
        self.judge("default", piped, async |manifests| {
            let report = check::by_themselves(manifests, &policy, options.environment());
            with_fixes(manifests, report)
        })
        .await
    }

    async fn against_the_cluster(
        &self,
        piped: &mut Piped,
        with_fixes: impl Fn(&Manifests, Report) -> Report,
    ) -> Result<Report> {
        let client = self.kube.client().await?;
        let (options, source) = self.rules.options_in(&client).await?;
        let (home, policy) = (client.default_namespace().to_owned(), options.policy());
        let cluster = Cluster::open(client, options.environment()).await?;
        let cluster = cluster.with_pod_preview(self.pod_preview);
        let report = self
            .judge(&home, piped, async |manifests| {
                let manager = &self.field_manager;
                let report = check::against_cluster(manifests, &cluster, &policy, manager).await;
                with_fixes(manifests, report)
            })
            .await?;
        Ok(Report {
            policy: Some(source),
            ..report
        })
    }

    async fn judge(
        &self,
        default_namespace: &str,
        piped: &mut Piped,
        judge: impl AsyncFn(&Manifests) -> Report,
    ) -> Result<Report> {
        let namespace = self
            .namespace
            .clone()
            .unwrap_or_else(|| default_namespace.into());
        let rendered = self.render.render(&self.paths, namespace, piped).await?;
        if let Some(path) = &self.write_objects {
            let sets = [&rendered.loose].into_iter().chain(&rendered.sets);
            let lines = sets
                .flat_map(Manifests::to_json)
                .map(|it| format!("{it}\n"));
            std::fs::write(path, String::from_iter(lines))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(check::judge_sets(&rendered, judge).await)
    }
}

/// Standard output gets the diff alone. As in ruff, the exit code is 1 if there is one.
fn print_diff(diff: &str, report: &Report, outcome: &Outcome) -> Result<ExitCode> {
    match io::stdout().write_all(diff.as_bytes()) {
        // The reader was `head`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        written => written.context("cannot write the diff")?,
    }
    let place = |at: Option<&Location>| at.map(|at| format!("{at}: ")).unwrap_or_default();
    let errors = (report.errors.iter())
        .map(|error| format!("error: {}{}", place(error.location.as_ref()), error.message));
    let refused = outcome.refused.iter().map(|(index, why)| {
        let entry = &report.findings[*index];
        format!(
            "{}{} is not fixed: {why}",
            place(entry.location()),
            entry.rule_id()
        )
    });
    let notes = report.notes.iter().map(|note| format!("note: {note}"));
    let last = summary("Would fix", outcome.fixed.len(), outcome);
    for line in errors.chain(refused).chain(notes).chain([last]) {
        writeln!(io::stderr(), "{}", printable(&line)).ok();
    }
    Ok(ExitCode::from(if report.errors.is_empty() {
        u8::from(!diff.is_empty())
    } else {
        crate::COULD_NOT_RUN
    }))
}

/// `Fixed 2 findings. 1 more can be fixed with --unsafe-fixes.`
fn summary(verb: &str, count: usize, outcome: &Outcome) -> String {
    let mut line = format!("{verb} {}.", counted(count, "finding"));
    if outcome.unsafe_fixes > 0 {
        line += &format!(
            " {} more can be fixed with --unsafe-fixes.",
            outcome.unsafe_fixes
        );
    }
    line
}

/// With errors the findings are not all there, and the file stays as it is.
fn write_baseline(path: &Path, report: &mut Report) -> Result<()> {
    if !report.errors.is_empty() {
        report.notes.push(format!(
            "{} was not written, because of the errors",
            path.display()
        ));
        return Ok(());
    }
    // Whatever else has that name must not be overwritten.
    let is_there = path.metadata().is_ok_and(|file| file.len() > 0);
    let earlier = if is_there {
        Baseline::read(path)
            .context("will not overwrite a file that cannot be read as a baseline")?
    } else {
        Baseline::default()
    };
    let baseline = Baseline::of(report, earlier);
    baseline.write(path)?;
    baseline.apply(report);
    report.notes.push(format!(
        "wrote {0}; commit it, and check with --baseline {0}",
        path.display()
    ));
    Ok(())
}

/// Whoever names a cluster must not believe that it was consulted when it was not.
fn needs_cluster(arg: clap::Arg) -> clap::Arg {
    if matches!(arg.get_id().as_str(), "kubeconfig" | "context") {
        arg.requires("cluster")
    } else {
        arg
    }
}
