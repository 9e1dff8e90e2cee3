{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hpa-guard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "hpa-guard.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with .Values.networkPolicy }}
  ingress:
    {{- range $port, $peers := dict "webhook" .webhookFrom "admin" .metricsFrom }}
    - ports:
        - port: {{ get $.Values.ports $port | int }}
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    - ports:
        {{- range .apiServerPorts }}
        - port: {{ int . }}
        {{- end }}
      {{- with .apiServerTo }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    # Some providers give pods the API server's name, not its address.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
  {{- end }}
{{- end }}
