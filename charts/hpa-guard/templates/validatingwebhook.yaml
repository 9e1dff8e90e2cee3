apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "hpa-guard.webhookMetadata" . | nindent 2 }}
webhooks:
  {{- range $modes := list "enforce" "others" }}
  - name: {{ eq $modes "enforce" | ternary "enforce" "advise" }}.hpa-guard.io
    failurePolicy: {{ get $.Values.webhook.failurePolicy $modes }}
    sideEffects: NoneOnDryRun
    {{- include "hpa-guard.webhookBasics" (list $ "/validate") | nindent 4 }}
        {{- if eq $modes "enforce" }}
        - key: hpa-guard.io/mode
          operator: In
          values: [enforce]
        {{- else }}
        # A misspelt mode comes here too, and is told so.
        - key: hpa-guard.io/mode
          operator: Exists
        - key: hpa-guard.io/mode
          operator: NotIn
          values: [enforce, "off"]
        {{- end }}
    {{- include "hpa-guard.objectSelector" $ }}
    rules:
      {{- range list
        (list "autoscaling" "v2" "horizontalpodautoscalers")
        (list "keda.sh" "v1alpha1" "scaledobjects")
        (list "apps" "v1" "deployments, statefulsets")
        (list "argoproj.io" "v1alpha1" "rollouts") }}
      {{- include "hpa-guard.webhookRule" (prepend . "CREATE, UPDATE") | nindent 6 }}
      {{- end }}
    matchConditions:
      {{- include "hpa-guard.conditions" $ | nindent 6 }}
  {{- end }}
  {{- if include "hpa-guard.isOn" (list . "helmReleases" "enabled") }}
  {{- $storage := (.Values.helmReleases | default dict).storageNamespaces }}
  - name: releases.hpa-guard.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    {{- include "hpa-guard.webhookBasics" (list . "/validate") | nindent 4 }}
        {{- include "hpa-guard.inAnyMode" . | nindent 8 }}
        {{- with $storage }}
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ toJson . }}
        {{- end }}
    {{- include "hpa-guard.releaseSecrets" . | nindent 4 }}
  {{- if $storage }}
  - name: stored-releases.hpa-guard.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    {{- include "hpa-guard.webhookCall" (list . "/validate") | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ toJson $storage }}
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}
    {{- include "hpa-guard.releaseSecrets" . | nindent 4 }}
  {{- end }}
  {{- end }}
  # These two always fail open, so that no pod and no route waits for a guard that is down.
  - name: pods.hpa-guard.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    {{- include "hpa-guard.webhookBasics" (list . "/validate") | nindent 4 }}
        {{- include "hpa-guard.inAnyMode" . | nindent 8 }}
    {{- include "hpa-guard.objectSelector" $ }}
    rules:
      {{- range list
        (list "CREATE" "" "v1" "pods")
        (list "CREATE" "batch" "v1" "jobs")
        (list "CREATE, UPDATE" "batch" "v1" "cronjobs")
        (list "CREATE, UPDATE" "apps" "v1" "daemonsets, replicasets")
        (list "CREATE, UPDATE" "" "v1" "replicationcontrollers") }}
      {{- include "hpa-guard.webhookRule" . | nindent 6 }}
      {{- end }}
    matchConditions:
      - name: has-no-owner
        expression: size(object.metadata.?ownerReferences.orValue([])) == 0
      {{- include "hpa-guard.conditions" . | nindent 6 }}
  - name: traffic.hpa-guard.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    {{- include "hpa-guard.webhookBasics" (list . "/validate") | nindent 4 }}
        {{- include "hpa-guard.inAnyMode" . | nindent 8 }}
    {{- include "hpa-guard.objectSelector" $ }}
    rules:
      {{- range list
        (list "" "v1" "services")
        (list "networking.k8s.io" "v1" "ingresses")
        (list "gateway.networking.k8s.io" "v1" "httproutes, grpcroutes")
        (list "gateway.networking.k8s.io" "v1alpha2" "backendlbpolicies")
        (list "gateway.networking.x-k8s.io" "v1alpha1" "xbackendtrafficpolicies")
        (list "gateway.envoyproxy.io" "v1alpha1" "backendtrafficpolicies")
        (list "networking.istio.io" "v1" "destinationrules")
        (list "route.openshift.io" "v1" "routes")
        (list "keda.sh" "v1alpha1" "scaledjobs") }}
      {{- include "hpa-guard.webhookRule" (prepend . "CREATE, UPDATE") | nindent 6 }}
      {{- end }}
    matchConditions:
      {{- include "hpa-guard.conditions" . | nindent 6 }}
