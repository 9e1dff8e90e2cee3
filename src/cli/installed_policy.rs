//! The policy of the guard that a cluster runs, read from its Deployment's flags and variables.

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, Args, Command, FromArgMatches};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::rule_options::RuleOptions;
use crate::cluster::ApiError;
use crate::doctor::{Install, LABEL, Scope};
use crate::policy::Options;

/// Where the README installs it.
const USUAL_NAMESPACE: &str = "hpa-guard";

/// The installed guard's namespace. Anybody may label a Deployment or a Lease, so the webhook
/// configuration says which ones count.
pub async fn namespace(client: &Client) -> Result<String> {
    match Install::find(client, &Scope::default()).await.as_deref() {
        Ok([]) => bail!("no installed guard was found"),
        Ok([install]) => Ok(install.service.namespace.clone()),
        Ok(_) => bail!("several guards are installed, so pass --config"),
        Err(_) => Ok(USUAL_NAMESPACE.to_owned()),
    }
}

/// Also returns which Deployment it was. The error says why there is none to use.
pub async fn read(client: &Client) -> Result<(Options, String)> {
    let namespace = namespace(client).await?;
    let deployments = Api::<Deployment>::namespaced(client.clone(), &namespace);
    let deployments = match deployments.list(&ListParams::default().labels(LABEL)).await {
        Ok(deployments) => deployments,
        Err(error) => bail!(
            "an installed guard's cannot be read in namespace {namespace}: {}",
            ApiError::from(error)
        ),
    };
    let found = deployments
        .iter()
        .find_map(|deployment| Some((deployment.name_any(), server_of(deployment)?)));
    let (name, server) = found.context("no installed guard was found")?;
    Ok((
        options_of(server)?,
        format!("Deployment {namespace}/{name}"),
    ))
}

fn server_of(deployment: &Deployment) -> Option<&Container> {
    let containers = &deployment.spec.as_ref()?.template.spec.as_ref()?.containers;
    containers
        .iter()
        .find(|container| words(container).any(|word| word == "serve"))
}

fn words(container: &Container) -> impl Iterator<Item = &String> {
    container.command.iter().chain(&container.args).flatten()
}

/// Picks the policy's flags out of all the server's, and parses them as the server does.
fn options_of(server: &Container) -> Result<Options> {
    let command = RuleOptions::augment_args(Command::new("serve").no_binary_name(true));
    let mut flags = Vec::new();
    for arg in command.get_arguments() {
        flags.extend(flags_for(arg, server)?);
    }
    // This process's own variables are laid over the result later.
    let matches = command
        .mut_args(|arg| arg.env(None))
        .try_get_matches_from(flags);
    let parsed = matches.and_then(|matches| RuleOptions::from_arg_matches(&matches));
    let parsed = parsed
        .ok()
        .context("the installed guard has a setting that this version does not know")?;
    ensure!(
        parsed.config.is_none(),
        "the installed guard reads its policy from a file"
    );
    Ok(parsed.flags())
}

/// Each as `--flag=value`. A variable counts only where the flag is not given.
fn flags_for(arg: &Arg, server: &Container) -> Result<Vec<String>> {
    let flag = format!("--{}", arg.get_long().unwrap_or_default());
    let (mut flags, mut words) = (Vec::new(), words(server));
    while let Some(word) = words.next() {
        if *word == flag && !arg.is_require_equals_set() {
            flags.extend(words.next().map(|value| format!("{flag}={value}")));
        } else if word.split('=').next() == Some(&flag) {
            flags.push(word.clone());
        }
    }
    let variable = server
        .env
        .iter()
        .flatten()
        .find(|variable| arg.get_env().is_some_and(|name| *name == *variable.name));
    if flags.is_empty()
        && let Some(variable) = variable
    {
        let value = variable.value.as_ref().with_context(|| {
            format!(
                "the installed guard takes {} from another object",
                variable.name
            )
        })?;
        flags.push(format!("{flag}={value}"));
    }
    Ok(flags)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::{Level, RuleId};

    #[test]
    fn flags_in_either_form_win_over_variables_and_others_are_passed_over() {
        let server = json!({
            "name": "guard",
            "args": ["serve", "--listen", ":1", "--strict-replicas", "--rule", "no-requests=off", "--lowest-min-replicas=2"],
            "env": [{"name": "HPA_GUARD_LOWEST_MIN_REPLICAS", "value": "9"}, {"name": "HPA_GUARD_FORBID_EXEMPTIONS", "value": "true"}],
        });
        let policy = options_of(&serde_json::from_value(server).unwrap())
            .unwrap()
            .policy();
        assert_eq!(policy.levels.of(RuleId::NoRequests), Level::Off);
        assert_eq!(policy.settings.lowest_min_replicas, Some(2));
        assert!(policy.settings.strict_replicas && policy.settings.exemptions_forbidden);
    }
}
