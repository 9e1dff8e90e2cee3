apiVersion: v2
name: hpa-guard
description: An admission webhook that stops broken autoscaling before it is stored
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
keywords: [hpa, autoscaling, admission, webhook]
