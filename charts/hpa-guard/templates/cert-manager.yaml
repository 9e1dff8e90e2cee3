{{- if eq .Values.certificates.mode "cert-manager" }}
{{- $name := include "hpa-guard.name" . }}
{{- $issuer := .Values.certificates.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" (printf "%s-ca" $name) }}
{{- range $suffix, $spec := dict "self-signed" (dict "selfSigned" dict) "ca" (dict "ca" (dict "secretName" $issuer.name)) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-{{ $suffix }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "hpa-guard.labels" $ | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $issuer.name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpa-guard.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: hpa-guard CA
  secretName: {{ $issuer.name }}
  duration: {{ .Values.certificates.caLifetime }}
  # The key stays, so a renewed CA still vouches for the certificate in use.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "hpa-guard.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "hpa-guard.secretName" . }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  duration: {{ .Values.certificates.lifetime }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- toYaml $issuer | nindent 4 }}
{{- end }}
