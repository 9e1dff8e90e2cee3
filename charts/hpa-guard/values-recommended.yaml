# For a new install: helm install ... -f charts/hpa-guard/values-recommended.yaml
# These are not the defaults, because they deny writes that earlier releases admit.

rules:
  # Turning autoscaling on must not take a workload to one pod.
  replicas-drop: deny
  # Such as `kubectl run` without requests.
  pod-without-requests: deny

# It acts only in namespaces labelled hpa-guard.io/replicas=preserve, which is how Helm gets past replicas-drop.
preserveReplicas:
  enabled: true
