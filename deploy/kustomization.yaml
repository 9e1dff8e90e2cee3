# The namespace is also in the guard's arguments and the webhooks' selectors: for another one, use the chart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - hpa-guard.yaml
images:
  # Set newName to the image that you built and pushed.
  - name: hpa-guard
    newName: hpa-guard
