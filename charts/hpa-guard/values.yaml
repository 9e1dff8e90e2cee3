# No image is published: build one with the Dockerfile and push it to your own registry.
image:
  repository: hpa-guard
  # Empty means the chart's appVersion.
  tag: ""
  # Such as sha256:abc... It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Such as [{name: my-registry}].
imagePullSecrets: []

# Levels that differ from the defaults: deny, warn or off. `hpa-guard rules` lists the ids.
#   sticky-sessions: deny
#   no-requests: off
rules: {}

# The limits of the rule replica-bounds, which is off until `rules` gives it a level.
replicaBounds:
  # The lowest minReplicas.
  lowestMin: null
  # The highest maxReplicas.
  highestMax: null
  # The least gap between the two.
  leastSpread: null

policy:
  # Disregard the annotation hpa-guard.io/ignore.
  forbidExemptions: false
  # Disregard it where hpa-guard.io/ignore-reason is missing.
  requireExemptionReason: false
  # Disregard the namespace annotation hpa-guard.io/rules.
  forbidNamespaceOverrides: false
  # Field managers that dry-run a whole set first. On a dry run they get cross-object denials as warnings.
  dryRunManagers: [kustomize-controller, argocd-controller]
  # Field managers under which Helm's library writes. In both lists, a name that ends in * is a prefix.
  helmManagers: [helm, helm-controller, terraform-provider-helm*, pulumi-resource-kubernetes*]
  # Deny lowering the count of an autoscaled workload even together with a new pod template.
  strictReplicas: false

helmReleases:
  # Adds a webhook that judges a Helm release whole, before anything is applied. It is sent Helm's release Secrets,
  # which hold values and rendered Secrets. It always fails open. Without it, Helm's writes only warn.
  enabled: true
  # Namespaces, such as flux-system, that hold the Secrets of releases for other namespaces. Those releases are
  # judged for each opted-in namespace that they write to, so their writers see findings about all of these.
  storageNamespaces: []

injectors:
  # Where the ConfigMap linkerd-config is.
  linkerdNamespace: linkerd
  # Where the ConfigMap istio-sidecar-injector is.
  istioNamespace: istio-system

webhook:
  # What the API server does with a write when the guard does not answer: Fail or Ignore.
  failurePolicy:
    # In namespaces labelled hpa-guard.io/mode=enforce. Pods, Services and routes always pass.
    enforce: Fail
    # In namespaces with any other mode but off.
    others: Ignore
  # How long the API server waits. The guard answers within 70% of it.
  timeoutSeconds: 5
  # Never judged or audited, whatever their labels. kube-system and the guard's own namespace never are.
  excludedNamespaces: []
  # More CEL conditions, each {name, expression}. A write is sent only if all are true.
  matchConditions: []
  # Only objects with these labels are sent. A Helm release is still judged whole, and the audit sees everything.
  objectSelector: {}
  # For the webhook configurations. They get admissions.enforcer/disabled: "true", for AKS, unless it is set here.
  annotations: {}

preserveReplicas:
  # Adds a mutating webhook that keeps the live spec.replicas of autoscaled workloads, in namespaces
  # labelled hpa-guard.io/replicas=preserve. It always fails open.
  enabled: false

podPreview:
  # Dry-runs a workload's pod, to see what other webhooks and policies add to it. The guard gets the right to create
  # pods, and a ValidatingAdmissionPolicy that confines it to dry runs. This needs Helm's hooks.
  enabled: false

audit:
  # How often one replica judges what is already stored. 0 turns that off.
  interval: 1m

certificates:
  # self-managed: the guard makes and renews its own CA and certificate, and keeps caBundle patched.
  # cert-manager: cert-manager issues the certificate, and its CA injector sets caBundle.
  # existing-secret: your own Secret, which is mounted and never written.
  mode: self-managed
  # For self-managed and cert-manager. Each is renewed when a third of it is left.
  caLifetime: 43800h
  lifetime: 2160h
  certManager:
    # Such as {kind: ClusterIssuer, name: internal-ca}. Empty makes a private CA.
    issuerRef: {}
  existingSecret:
    # It holds tls.crt and tls.key, valid for SERVICE.NAMESPACE.svc.
    name: ""
    # The guard keeps caBundle equal to this key of the Secret. Empty leaves caBundle to something else.
    caKey: ca.crt

# Two, so that one can be away while enforced namespaces fail closed.
replicaCount: 2

ports:
  # The control plane of a private GKE cluster reaches only 443 and 10250.
  webhook: 10250
  # Probes and metrics, by plain HTTP.
  admin: 8080

# For a control plane that cannot reach pod addresses, as on EKS with an overlay network.
# Both ports must be free on the node, where the kubelet has 10250.
hostNetwork: false
# Empty means ClusterFirst, or ClusterFirstWithHostNet on the host network.
dnsPolicy: ""

service:
  # The Service's own port for the webhook. Firewalls see ports.webhook instead.
  port: 443
  # Such as the one that asks OpenShift for a serving certificate.
  annotations: {}

rbac:
  # False leaves the roles and their bindings to you.
  create: true
  # Adds a ValidatingAdmissionPolicy that lets the guard patch only the caBundle of its webhooks.
  confinePatches: true

mesh:
  # Marks the pods so that Istio, Linkerd, Consul and Kuma leave them alone.
  optOut: true

serviceAccount:
  create: true
  # Empty means the name of the other objects. Needed without `create`.
  name: ""
  # Such as a cloud provider's workload identity.
  annotations: {}

# No cpu limit: throttling would delay every write that waits for a verdict.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 192Mi

# On OpenShift, which assigns ids itself, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# With podSecurityContext, this meets the restricted Pod Security profile.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podDisruptionBudget:
  # Lets a drain take one replica at a time.
  enabled: true

# How long a replica keeps serving after SIGTERM, while the Service stops routing to it.
shutdownDelaySeconds: 5

log:
  # error, warn, info, debug or trace.
  level: info
  # json or text.
  format: json

# A high class, such as system-cluster-critical, keeps the guard running on a full cluster.
priorityClassName: ""
# These three go to the pod as they are.
nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads the replicas over nodes and zones where that is possible.
topologySpreadConstraints: []

# For every object.
commonLabels: {}
# For the guard's pods.
podLabels: {}
podAnnotations: {}
# More environment variables for the guard, as in a container.
extraEnv: []
# Names every object. Empty derives the name from the release.
fullnameOverride: ""

networkPolicy:
  # Closes everything but the guard's two ports and its way to the API server.
  enabled: false
  # Peers that may call the webhook. Empty means any, since an API server's address differs by provider.
  webhookFrom: []
  # Peers that may scrape metrics. Empty means any.
  metricsFrom: []
  # Peers that are the API server. Empty means any.
  apiServerTo: []
  # Its ports, before and after the Service's address is translated.
  apiServerPorts: [443, 6443]

serviceMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  interval: 30s
  # What your Prometheus selects by.
  labels: {}

prometheusRule:
  # The alerts of files/alerts.yaml. Needs the Prometheus Operator's CRDs.
  enabled: false
  # What your Prometheus selects by.
  labels: {}

dashboard:
  # A ConfigMap with files/dashboard.json, for Grafana's dashboard sidecar.
  enabled: false
  # What the sidecar selects by.
  labels:
    grafana_dashboard: "1"
