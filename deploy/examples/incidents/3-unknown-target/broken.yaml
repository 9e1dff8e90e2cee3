# The HPA shows <unknown>/50%. Besides the fault below, metrics-server is Ready but scrapes nothing.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: memory
        target: {type: AverageValue, averageUtilization: 50} # fault: type and field disagree
