# An operator adds a label by writing the whole object, with the count that it started with.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {team: storefront}
spec:
  replicas: 2 # fault: the HPA has set 5, so three pods are killed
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
