{{/* The guard's command line, one argument a line. */}}
{{- define "hpa-guard.args" -}}
{{- $name := include "hpa-guard.name" . -}}
serve
--listen=$(POD_IP):{{ int .Values.ports.webhook }}
--admin-listen=$(POD_IP):{{ int .Values.ports.admin }}
--namespace={{ .Release.Namespace }}
{{- with .Values.certificates }}
{{- if eq .mode "self-managed" }}
--tls-secret={{ include "hpa-guard.secretName" $ }}
--service={{ $name }}
--ca-lifetime={{ .caLifetime }}
--cert-lifetime={{ .lifetime }}
{{- else }}
--tls-cert=/tls/tls.crt
--tls-key=/tls/tls.key
{{- if include "hpa-guard.patchesTrust" $ }}
--tls-ca=/tls/{{ .existingSecret.caKey }}
{{- end }}
{{- end }}
{{- end }}
{{- if include "hpa-guard.patchesTrust" . }}
--validating-webhook={{ $name }}
{{- if .Values.preserveReplicas.enabled }}
--mutating-webhook={{ $name }}
{{- end }}
{{- end }}
{{- range $id, $level := .Values.rules }}
{{- if not (kindIs "invalid" $level) }}
{{- /* YAML reads a bare `off` as false. */}}
--rule={{ $id }}={{ $level | default "off" }}
{{- end }}
{{- end }}
{{- range $key, $flag := dict "lowestMin" "lowest-min-replicas" "highestMax" "highest-max-replicas" "leastSpread" "least-replica-spread" }}
{{- $bound := index ($.Values.replicaBounds | default dict) $key }}
{{- if not (kindIs "invalid" $bound) }}
--{{ $flag }}={{ int $bound }}
{{- end }}
{{- end }}
{{- if .Values.policy.forbidExemptions }}
--forbid-exemptions
{{- end }}
{{- if .Values.policy.requireExemptionReason }}
--require-exemption-reason
{{- end }}
{{- if .Values.policy.forbidNamespaceOverrides }}
--forbid-namespace-overrides
{{- end }}
{{- if .Values.policy.strictReplicas }}
--strict-replicas
{{- end }}
{{- with .Values.policy.helmManagers }}
--helm-managers={{ join "," . }}
{{- end }}
{{- with (.Values.helmReleases | default dict).storageNamespaces }}
--helm-storage-namespace={{ join "," . }}
{{- end }}
{{- with .Values.webhook.excludedNamespaces }}
--exclude-namespace={{ join "," . }}
{{- end }}
{{- if (.Values.podPreview | default dict).enabled }}
--pod-preview
{{- end }}
--dry-run-managers={{ join "," .Values.policy.dryRunManagers }}
--linkerd-namespace={{ .Values.injectors.linkerdNamespace }}
--istio-namespace={{ .Values.injectors.istioNamespace }}
--audit-interval={{ .Values.audit.interval }}
--shutdown-delay={{ int .Values.shutdownDelaySeconds }}s
--log-level={{ .Values.log.level }}
--log-format={{ .Values.log.format }}
{{- end }}
