{{- /*
RBAC cannot limit the right to create pods to dry runs, and a policy can. Helm writes RBAC before policies, and the API
server takes a moment to enforce a new policy. So the right is bound by a hook, once another has seen the policy at work.
Helm deletes in the same order, so the ClusterRole goes before the policy does.
*/ -}}
{{- if (.Values.podPreview | default dict).enabled -}}
{{- $name := printf "%s-pod-preview" (include "hpa-guard.name" .) -}}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "hpa-guard.serviceAccountName" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "hpa-guard.labels" . | nindent 4 }}
  annotations:
    hpa-guard.io/confines: {{ quote $user }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: ["*"]
        resources: [pods]
      # By this the guard can tell that the policy is in force, before it may create pods.
      - operations: [CREATE]
        apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        resources: [leases]
        resourceNames: [hpa-guard-policy-probe]
  matchConditions:
    - name: by-the-guard
      expression: request.userInfo.username == '{{ $user }}'
  validations:
    - message: hpa-guard may create pods only as a dry run
      expression: request.resource.resource == 'pods' && request.?dryRun.orValue(false)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "hpa-guard.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- if include "hpa-guard.isOn" (list . "rbac" "create") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "hpa-guard.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
{{- $stored := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" $name }}
{{- $isConfined := eq (dig "metadata" "annotations" "hpa-guard.io/confines" "" $stored) $user }}
# Helm never deletes a hook's object by itself. This one takes the place of an earlier binding, and then goes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "hpa-guard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-rollback,pre-delete{{ if not $isConfined }},pre-upgrade{{ end }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- /* Another component, or the Service would send reviews here. */}}
    {{- set (include "hpa-guard.podLabels" . | fromYaml) "app.kubernetes.io/component" "hook" | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    {{- with include "hpa-guard.meshAnnotations" . }}
    {{- nindent 4 . }}
    {{- end }}
spec:
  {{- include "hpa-guard.podBasics" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: await-policy
      {{- include "hpa-guard.containerBasics" . | nindent 6 }}
      args: [await-policy, --namespace={{ .Release.Namespace }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "hpa-guard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "hpa-guard.serviceAccountName" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
