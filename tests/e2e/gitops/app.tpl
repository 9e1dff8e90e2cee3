apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  {{- with .Values.replicas }}
  replicas: {{ . }}
  {{- end }}
  selector:
    matchLabels: {app: {{ .Release.Name }} }
  template:
    metadata:
      labels: {app: {{ .Release.Name }}, home: {{ .Release.Namespace }} }
      annotations: {note: {{ toJson .Values.note | quote }} }
    spec:
      containers:
        - name: app
          image: app:1
          resources:
            {{- with .Values.cpu }}
            requests: {cpu: {{ . }} }
            {{- end }}
            limits: {{ toJson (.Values.limits | default dict) }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }} }
  maxReplicas: {{ .Values.max }}
