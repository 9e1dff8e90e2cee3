# What a default Linkerd install stores: no resources for the proxy. Skip this file where Linkerd is installed.
apiVersion: v1
kind: Namespace
metadata:
  name: linkerd
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: linkerd-config
  namespace: linkerd
data:
  values: |
    proxy:
      resources:
        cpu: {limit: "", request: ""}
        memory: {limit: "", request: ""}
