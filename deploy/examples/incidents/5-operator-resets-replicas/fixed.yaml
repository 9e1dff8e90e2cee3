apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {team: storefront}
spec:
  # fix: no replicas; the HPA owns the count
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
