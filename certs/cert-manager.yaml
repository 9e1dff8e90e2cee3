# A private CA and a serving certificate for the Service hpa-guard in the namespace hpa-guard.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: hpa-guard-self-signed
  namespace: hpa-guard
spec:
  selfSigned: {}
---
# The CA outlives many serving certificates, so renewing one does not change the webhook's caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: hpa-guard-ca
  namespace: hpa-guard
spec:
  isCA: true
  commonName: hpa-guard CA
  secretName: hpa-guard-ca
  duration: 43800h # 5 years
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: hpa-guard-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: hpa-guard-ca
  namespace: hpa-guard
spec:
  ca: {secretName: hpa-guard-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: hpa-guard
  namespace: hpa-guard
spec:
  secretName: hpa-guard-issued-tls
  dnsNames: [hpa-guard.hpa-guard.svc]
  usages: [digital signature, server auth]
  duration: 2160h # 90 days
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: hpa-guard-ca}
