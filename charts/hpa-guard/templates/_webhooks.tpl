{{- define "hpa-guard.webhookMetadata" -}}
{{- /* AKS otherwise rewrites the selectors, and Helm 4 then cannot upgrade. */ -}}
{{- $annotations := merge (deepCopy (.Values.webhook.annotations | default dict)) (dict "admissions.enforcer/disabled" "true") -}}
{{- if eq .Values.certificates.mode "cert-manager" -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "hpa-guard.name" .)) -}}
{{- end -}}
name: {{ include "hpa-guard.name" . }}
labels:
  {{- include "hpa-guard.labels" . | nindent 2 }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
Takes (list $ path).
The CA is left out, so that every render is the same and no GitOps tool sees drift.
*/}}
{{- define "hpa-guard.webhookCall" -}}
{{- $ := first . -}}
admissionReviewVersions: [v1]
matchPolicy: Equivalent
timeoutSeconds: {{ int $.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "hpa-guard.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
    path: {{ last . }}
    port: {{ int $.Values.service.port }}
{{- end }}

{{/* Takes the same, and ends inside namespaceSelector.matchExpressions, for the caller to go on. */}}
{{- define "hpa-guard.webhookBasics" -}}
{{- $ := first . -}}
{{ include "hpa-guard.webhookCall" . }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" $.Release.Namespace) ($.Values.webhook.excludedNamespaces | default list) | uniq | toJson }}
{{- end }}

{{/* What the webhooks for Helm releases are sent. */}}
{{- define "hpa-guard.releaseSecrets" -}}
# An update matches by its old labels too, which is how the guard learns that a revision has ended.
objectSelector:
  matchLabels:
    owner: helm
  matchExpressions:
    - key: status
      operator: In
      values: [pending-install, pending-upgrade, pending-rollback, uninstalling]
rules:
  {{- include "hpa-guard.webhookRule" (list "CREATE, UPDATE" "" "v1" "secrets") | nindent 2 }}
matchConditions:
  - name: is-a-release
    expression: object.?type.orValue('') == 'helm.sh/release.v1'
  {{- with .Values.webhook.matchConditions }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "hpa-guard.inAnyMode" -}}
- key: hpa-guard.io/mode
  operator: Exists
- key: hpa-guard.io/mode
  operator: NotIn
  values: ["off"]
{{- end }}

{{- define "hpa-guard.conditions" -}}
# KEDA drops its finalizer with an update that also changes the spec, which must not wait for the guard.
- name: is-not-leaving-keda
  expression: request.resource.group != 'keda.sh' || !has(object.metadata.deletionTimestamp)
- name: may-change-a-verdict
  expression: |-
    {{- include "hpa-guard.mayChangeAVerdict" . | nindent 4 }}
{{- with .Values.webhook.matchConditions }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes (list operations group version resources). */}}
{{- define "hpa-guard.webhookRule" -}}
- operations: [{{ index . 0 }}]
  apiGroups: [{{ index . 1 | quote }}]
  apiVersions: [{{ index . 2 }}]
  resources: [{{ index . 3 }}]
  scope: Namespaced
{{- end }}

{{/*
True for a create, and for an update that changes the spec or a label or annotation that a rule reads.
So finalizers, owner references and controllers' own notes are written even while the guard is down.

An error here would fail closed. Every field is therefore read as optional, and no more than 256 keys
are searched, which keeps the cost under the API server's limit: past that, any change to them counts.
*/}}
{{- define "hpa-guard.mayChangeAVerdict" -}}
{{- $labels := list "istio.io/persistent-session" -}}
{{- $annotations := list "hpa-guard.io/" "ingress.class" "alb.ingress.kubernetes.io/actions"
  "affinity" "sticky" "persisten" "hash-by" "lb-method" "balance-algorithm" "/load-balance" "target-group-attributes"
  "target-type" "service-upstream" "use-cluster-ip" "backend-config" "upstream-policy" "keda.sh/"
  "traefik.ingress.kubernetes.io/service." "disable_cookies" "openshift.io/balance" -}}
request.operation != 'UPDATE'
|| object.?spec != oldObject.?spec
{{- range $field, $keys := dict "labels" $labels "annotations" $annotations }}
|| [object.metadata.?{{ $field }}.orValue({})].exists(now, [oldObject.metadata.?{{ $field }}.orValue({})].exists(was,
  now != was && (size(now) + size(was) > 256 || [now, was].exists(side, side.exists(key,
    now[?key] != was[?key] && key.matches('{{ join "|" $keys }}'))))))
{{- end }}
|| [object, oldObject].exists_one(side,
  side.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'keda-operator')
|| [object, oldObject].exists_one(side,
  side.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"replicas"'))
{{- end }}

{{- define "hpa-guard.objectSelector" -}}
{{- with .Values.webhook.objectSelector }}
    objectSelector:
      {{- toYaml . | nindent 6 }}
{{- end }}
{{- end }}
