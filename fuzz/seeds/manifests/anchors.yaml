# Source: shop/templates/web.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: &labels {app: web}}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - &app {name: app, resources: {limits: {cpu: 0.5}}}
        - <<: *app
          name: logs
          resources: ~
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata:
  generateName: web-
  annotations:
    autoscaling.alpha.kubernetes.io/metrics: |
      [{"type": "Pods", "pods": {"metricName": "rate", "targetAverageValue": "5"}}]
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  targetCPUUtilizationPercentage: 70
