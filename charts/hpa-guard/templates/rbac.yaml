{{- $name := include "hpa-guard.name" . }}
{{- if include "hpa-guard.isOn" (list . "serviceAccount" "create") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "hpa-guard.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpa-guard.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if include "hpa-guard.isOn" (list . "rbac" "create") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "hpa-guard.labels" . | nindent 4 }}
rules:
  # What the rules read: watched, and read again before a denial.
  {{- range $group, $resources := include "hpa-guard.watched" . | fromYaml }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ join ", " $resources }}]
    verbs: [get, list, watch]
  {{- end }}
  # A workload's pods, and the templates that they were made from.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  # An HPA's target, of whatever kind.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get, list]
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  # Jobs that nothing owns.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
  # The requests that injected sidecars get. Not a Role, as those namespaces may not exist.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [linkerd-config, istio-sidecar-injector]
    verbs: [get]
  # Whether metrics-server delivers.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- if ne (toString .Values.audit.interval) "0" }}
  # The audit's results.
  - apiGroups: [openreports.io]
    resources: [reports]
    resourceNames: [hpa-guard]
    verbs: [list, create, patch, delete]
  {{- end }}
  # Its own webhook configurations.
  {{- $patches := include "hpa-guard.patchesTrust" . }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations{{ if .Values.preserveReplicas.enabled }}, mutatingwebhookconfigurations{{ end }}]
    resourceNames: [{{ $name }}]
    verbs: [get{{ if $patches }}, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "hpa-guard.labels" . | nindent 4 }}
{{ include "hpa-guard.binding" (list . "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "hpa-guard.metadata" . | nindent 2 }}
rules:
  # Turns on an HPA's target, the plans and records of Helm releases, and the choice of the replica that audits.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
  {{- if eq .Values.certificates.mode "self-managed" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "hpa-guard.secretName" . }}]
    verbs: [get, update]
  # RBAC cannot limit create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "hpa-guard.metadata" . | nindent 2 }}
{{ include "hpa-guard.binding" (list . "Role") }}
{{- end }}

{{- define "hpa-guard.binding" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ last . }}
  name: {{ include "hpa-guard.name" (first .) }}
subjects:
  - kind: ServiceAccount
    name: {{ include "hpa-guard.serviceAccountName" (first .) | quote }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "hpa-guard.watched" -}}
"": [namespaces, services, limitranges, resourcequotas, persistentvolumeclaims]
admissionregistration.k8s.io: [mutatingwebhookconfigurations, mutatingadmissionpolicies]
apiregistration.k8s.io: [apiservices]
apps: [deployments, statefulsets, daemonsets]
argoproj.io: [rollouts]
autoscaling: [horizontalpodautoscalers]
autoscaling.k8s.io: [verticalpodautoscalers]
batch: [cronjobs]
cloud.google.com: [backendconfigs]
configuration.konghq.com: [kongupstreampolicies]
flagger.app: [canaries]
gateway.envoyproxy.io: [backendtrafficpolicies]
gateway.networking.k8s.io: [httproutes, grpcroutes, backendlbpolicies]
gateway.networking.x-k8s.io: [xbackendtrafficpolicies]
keda.sh: [scaledobjects, scaledjobs, triggerauthentications]
networking.istio.io: [destinationrules]
networking.k8s.io: [ingresses, ingressclasses]
opentelemetry.io: [opentelemetrycollectors]
policy: [poddisruptionbudgets]
route.openshift.io: [routes]
{{- end }}
