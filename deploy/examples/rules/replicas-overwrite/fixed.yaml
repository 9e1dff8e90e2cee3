apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  # fix: no replicas. If an earlier `kubectl apply` declared it, first remove it with
  # `kubectl apply edit-last-applied deployment/web`, or the count falls to 1.
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.27
          resources:
            requests: {cpu: 100m, memory: 128Mi}
