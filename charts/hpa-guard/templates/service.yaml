apiVersion: v1
kind: Service
metadata:
  {{- include "hpa-guard.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "hpa-guard.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ int .Values.service.port }}
      targetPort: webhook
    - name: admin
      port: 8080
      targetPort: admin
