//! A folder of files to check, with the real Helm and kubectl on the path.

use std::path::PathBuf;

use testbed::{Helm, Invocation, Outcome, Scratch, Tools};

use super::BINARY;

pub struct Repository {
    pub folder: Scratch,
    pub helm: PathBuf,
    pub kubectl: PathBuf,
}

impl Repository {
    pub fn new(helm: Helm) -> Self {
        let tools = Tools::default();
        Self {
            folder: Scratch::new().unwrap(),
            helm: tools.helm(helm).unwrap(),
            kubectl: tools.kubernetes("kubectl").unwrap(),
        }
    }

    pub fn write(&self, name: &str, content: &str) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn chart(&self, name: &str, more: &str, template: &str) {
        self.write(
            &format!("charts/{name}/Chart.yaml"),
            &format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}"),
        );
        self.write(&format!("charts/{name}/templates/all.yaml"), template);
    }

    /// As `helm create` makes it: no requests, and no HPA unless the values turn it on.
    pub fn stock_chart(&self, folder: &str) {
        self.run(&self.helm)
            .args(["create", folder])
            .run()
            .assert_admitted();
    }

    pub fn run(&self, program: impl Into<PathBuf>) -> Invocation {
        let path =
            std::env::join_paths([&self.helm, &self.kubectl].map(|tool| tool.parent().unwrap()));
        Invocation::new(program.into())
            .current_dir(self.folder.path())
            .env("PATH", path.unwrap())
            .env("HOME", self.folder.path())
    }

    pub fn check(&self, arguments: &[&str]) -> Outcome {
        self.run(BINARY)
            .args(["check", "-o", "json"])
            .args(arguments)
            .run()
    }

    /// What `check -` finds in a tool's output.
    pub fn piped(&self, tool: &PathBuf, arguments: &[&str]) -> Outcome {
        let rendered = self.run(tool).args(arguments).run();
        self.run(BINARY)
            .args(["check", "-o", "json", "-"])
            .stdin(rendered.assert_admitted().stdout.clone())
            .run()
    }
}
