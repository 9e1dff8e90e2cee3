apiVersion: v1
kind: Namespace
metadata:
  name: hpa-guard
  labels:
    app.kubernetes.io/name: hpa-guard
    pod-security.kubernetes.io/enforce: restricted
