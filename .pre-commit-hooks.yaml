# Rules look at several objects together, so a hook checks whole folders and not only the files that changed.
- id: hpa-guard
  name: hpa-guard check
  description: Find broken autoscaling in Kubernetes manifests. Builds hpa-guard with cargo.
  language: rust
  entry: hpa-guard check
  args: ["."]
  types_or: [yaml, json]
  pass_filenames: false

- id: hpa-guard-system
  name: hpa-guard check
  description: Find broken autoscaling in Kubernetes manifests. Uses the hpa-guard on the PATH.
  language: system
  entry: hpa-guard check
  args: ["."]
  types_or: [yaml, json]
  pass_filenames: false
