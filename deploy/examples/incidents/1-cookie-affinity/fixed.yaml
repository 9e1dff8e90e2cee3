apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  # fix: no affinity annotations; session state lives outside the pod
spec:
  ingressClassName: nginx
  rules:
    - host: web.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: web, port: {number: 80}}
