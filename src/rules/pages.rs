//! A rule's documentation as a Markdown page.

use similar::TextDiff;

use super::Rule;

/// Enough to show the object that a change is in.
const MAX_CONTEXT: usize = 8;

impl Rule {
    /// What it finds and how to fix that, without the examples.
    pub fn help(&self) -> String {
        format!("{}\n\n## How to fix it\n\n{}", self.about, self.fix)
    }

    pub fn page(&self) -> String {
        let Rule {
            id,
            level,
            summary,
            broken,
            fixed,
            ..
        } = self;
        let help = self.help();
        let (broken, fixed) = (
            format!("{}\n", broken.trim_end()),
            format!("{}\n", fixed.trim_end()),
        );
        let lines = TextDiff::from_lines(&broken, &fixed);
        let change = lines.unified_diff().context_radius(MAX_CONTEXT).to_string();
        let change = change
            .lines()
            .map(|line| if line.starts_with("@@") { "..." } else { line });
        let change = Vec::from_iter(change).join("\n");
        format!(
            "# {id}\n\n{summary}. Default level: **{level}**.\n\n{help}\n\n## Example\n\n\
             The whole files are in `deploy/examples/rules/{id}`.\n\n```diff\n{change}\n```\n"
        )
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fs;
    use std::path::Path;

    use crate::rules::RuleId;

    const NOTICE: &str = "<!-- Generated from src/rules by `make docs`. -->\n";

    fn index() -> String {
        let rows: String = (RuleId::ALL.iter().map(|id| id.rule()))
            .map(|rule| {
                format!(
                    "| [{0}]({0}.md) | {1} | {2} |\n",
                    rule.id, rule.level, rule.summary
                )
            })
            .collect();
        format!(
            "# Rules\n\nThe level is the default in an `enforce` namespace. \
             [Policy](../policy.md) says how to change it, and when a denial becomes a \
             warning.\n\n| Rule | Level | Finds |\n|---|---|---|\n{rows}"
        )
    }

    #[test]
    fn rule_pages_are_current() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/rules");
        let pages = RuleId::ALL
            .iter()
            .map(|id| (format!("{id}.md"), id.rule().page()));
        let wanted: BTreeMap<String, String> = pages
            .chain([("README.md".to_owned(), index())])
            .map(|(file, page)| (file, format!("{NOTICE}{page}")))
            .collect();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::remove_dir_all(&folder).ok();
            fs::create_dir_all(&folder).unwrap();
            for (file, page) in &wanted {
                fs::write(folder.join(file), page).unwrap();
            }
        }
        let stored: BTreeMap<String, String> = (fs::read_dir(&folder).unwrap().map(Result::unwrap))
            .map(|entry| {
                (
                    entry.file_name().into_string().unwrap(),
                    fs::read_to_string(entry.path()).unwrap(),
                )
            })
            .collect();
        assert!(
            stored == wanted,
            "docs/rules is out of date: run `make docs`"
        );
    }

    #[test]
    fn every_rule_is_documented() {
        for rule in RuleId::ALL.iter().map(|id| id.rule()) {
            for text in [rule.summary, rule.about, rule.fix, rule.broken, rule.fixed] {
                assert!(
                    text.trim().len() > 20,
                    "{} lacks part of its documentation",
                    rule.id
                );
            }
            assert_ne!(rule.broken, rule.fixed, "{}", rule.id);
        }
    }
}
