//! Bounds on an object's shape, which bound the memory and the time that judging it takes.
//!
//! All are far above anything real. An object past one is not judged, and is admitted with a warning.

use super::Object;

pub const MOST_VALUES: usize = 150_000;
const MOST_CONTAINERS: usize = 2000;
const MOST_METRICS: usize = 200;
/// Kubernetes' own limit.
const LONGEST_NAME: usize = 253;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("it has more than {MOST_VALUES} JSON values")]
    Values,
    #[error("it has more than {MOST_CONTAINERS} containers")]
    Containers,
    #[error("it has more than {MOST_METRICS} metrics")]
    Metrics,
    #[error("it has a name of more than {LONGEST_NAME} characters")]
    Name,
}

/// Before parsing: a value of three bytes can become a struct of hundreds.
pub fn check_text(json: &str) -> Result<(), Excess> {
    if json.len() <= MOST_VALUES {
        return Ok(());
    }
    let (mut values, mut in_string, mut escaped) = (0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'{' | b'[' if !in_string => values += 1,
            _ => {}
        }
    }
    if values > MOST_VALUES { Err(Excess::Values) } else { Ok(()) }
}

/// After parsing: rules pair containers with metrics, and copy names into every finding.
pub fn check_facts(object: &Object) -> Result<(), Excess> {
    let meta = object.meta();
    let mut longest = meta.id.name.len().max(meta.namespace.len());
    match object {
        Object::Workload(workload)
            if workload.template.as_ref().is_some_and(|pod| pod.spec.containers.len() > MOST_CONTAINERS) =>
        {
            return Err(Excess::Containers);
        }
        Object::Hpa(hpa) if hpa.metrics.len() > MOST_METRICS => return Err(Excess::Metrics),
        Object::Hpa(hpa) => longest = longest.max(hpa.target.name.len()).max(hpa.target.kind_name().len()),
        _ => {}
    }
    if longest > LONGEST_NAME { Err(Excess::Name) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_inside_strings_is_no_value() {
        let commas = ",".repeat(2 * MOST_VALUES);
        assert_eq!(check_text(&format!(r#"{{"a":"\"{commas}\\"}}"#)), Ok(()));
        assert_eq!(check_text(&format!("[{}0]", "0,".repeat(MOST_VALUES))), Err(Excess::Values));
    }
}
