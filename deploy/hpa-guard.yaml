# Generated from charts/hpa-guard by `make manifests`.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hpa-guard
  namespace: "hpa-guard"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hpa-guard
      app.kubernetes.io/instance: "hpa-guard"
      app.kubernetes.io/component: webhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "hpa-guard"
  namespace: "hpa-guard"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hpa-guard
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
rules:
  # What the rules read: watched, and read again before a denial.
  - apiGroups: [""]
    resources: [namespaces, services, limitranges, resourcequotas, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: [mutatingwebhookconfigurations, mutatingadmissionpolicies]
    verbs: [get, list, watch]
  - apiGroups: ["apiregistration.k8s.io"]
    resources: [apiservices]
    verbs: [get, list, watch]
  - apiGroups: ["apps"]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: ["argoproj.io"]
    resources: [rollouts]
    verbs: [get, list, watch]
  - apiGroups: ["autoscaling"]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: ["autoscaling.k8s.io"]
    resources: [verticalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: ["batch"]
    resources: [cronjobs]
    verbs: [get, list, watch]
  - apiGroups: ["cloud.google.com"]
    resources: [backendconfigs]
    verbs: [get, list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongupstreampolicies]
    verbs: [get, list, watch]
  - apiGroups: ["flagger.app"]
    resources: [canaries]
    verbs: [get, list, watch]
  - apiGroups: ["gateway.envoyproxy.io"]
    resources: [backendtrafficpolicies]
    verbs: [get, list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [httproutes, grpcroutes, backendlbpolicies]
    verbs: [get, list, watch]
  - apiGroups: ["gateway.networking.x-k8s.io"]
    resources: [xbackendtrafficpolicies]
    verbs: [get, list, watch]
  - apiGroups: ["keda.sh"]
    resources: [scaledobjects, scaledjobs, triggerauthentications]
    verbs: [get, list, watch]
  - apiGroups: ["networking.istio.io"]
    resources: [destinationrules]
    verbs: [get, list, watch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingresses, ingressclasses]
    verbs: [get, list, watch]
  - apiGroups: ["opentelemetry.io"]
    resources: [opentelemetrycollectors]
    verbs: [get, list, watch]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: ["route.openshift.io"]
    resources: [routes]
    verbs: [get, list, watch]
  # A workload's pods, and the templates that they were made from.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  # An HPA's target, of whatever kind.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get, list]
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  # Jobs that nothing owns.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
  # The requests that injected sidecars get. Not a Role, as those namespaces may not exist.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [linkerd-config, istio-sidecar-injector]
    verbs: [get]
  # Whether metrics-server delivers.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # The audit's results.
  - apiGroups: [openreports.io]
    resources: [reports]
    resourceNames: [hpa-guard]
    verbs: [list, create, patch, delete]
  # Its own webhook configurations.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [hpa-guard]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hpa-guard
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hpa-guard
subjects:
  - kind: ServiceAccount
    name: "hpa-guard"
    namespace: "hpa-guard"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hpa-guard
  namespace: "hpa-guard"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
rules:
  # Turns on an HPA's target, the plans and records of Helm releases, and the choice of the replica that audits.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [hpa-guard-tls]
    verbs: [get, update]
  # RBAC cannot limit create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hpa-guard
  namespace: "hpa-guard"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hpa-guard
subjects:
  - kind: ServiceAccount
    name: "hpa-guard"
    namespace: "hpa-guard"
---
apiVersion: v1
kind: Service
metadata:
  name: hpa-guard
  namespace: "hpa-guard"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
spec:
  selector:
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/instance: "hpa-guard"
    app.kubernetes.io/component: webhook
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: admin
      port: 8080
      targetPort: admin
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hpa-guard
  namespace: "hpa-guard"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: hpa-guard
      app.kubernetes.io/instance: "hpa-guard"
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/instance: hpa-guard
        app.kubernetes.io/name: hpa-guard
        app.kubernetes.io/version: 0.3.0
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: "hpa-guard"
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      dnsPolicy: ClusterFirst
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: hpa-guard
              app.kubernetes.io/instance: "hpa-guard"
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: hpa-guard
              app.kubernetes.io/instance: "hpa-guard"
              app.kubernetes.io/component: webhook
      containers:
        - name: hpa-guard
          image: "hpa-guard:0.3.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 192Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          args:
            - serve
            - --listen=$(POD_IP):10250
            - --admin-listen=$(POD_IP):8080
            - --namespace=hpa-guard
            - --tls-secret=hpa-guard-tls
            - --service=hpa-guard
            - --ca-lifetime=43800h
            - --cert-lifetime=2160h
            - --validating-webhook=hpa-guard
            - --helm-managers=helm,helm-controller,terraform-provider-helm*,pulumi-resource-kubernetes*
            - --dry-run-managers=kustomize-controller,argocd-controller
            - --linkerd-namespace=linkerd
            - --istio-namespace=istio-system
            - --audit-interval=1m
            - --shutdown-delay=5s
            - --log-level=info
            - --log-format=json
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: webhook
              containerPort: 10250
            - name: admin
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: hpa-guard
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: enforce.hpa-guard.io
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchPolicy: Equivalent
    timeoutSeconds: 5
    clientConfig:
      service:
        name: hpa-guard
        namespace: "hpa-guard"
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","hpa-guard"]
        - key: hpa-guard.io/mode
          operator: In
          values: [enforce]
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: ["autoscaling"]
        apiVersions: [v2]
        resources: [horizontalpodautoscalers]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["keda.sh"]
        apiVersions: [v1alpha1]
        resources: [scaledobjects]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["apps"]
        apiVersions: [v1]
        resources: [deployments, statefulsets]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["argoproj.io"]
        apiVersions: [v1alpha1]
        resources: [rollouts]
        scope: Namespaced
    matchConditions:
      # KEDA drops its finalizer with an update that also changes the spec, which must not wait for the guard.
      - name: is-not-leaving-keda
        expression: request.resource.group != 'keda.sh' || !has(object.metadata.deletionTimestamp)
      - name: may-change-a-verdict
        expression: |-
          request.operation != 'UPDATE'
          || object.?spec != oldObject.?spec
          || [object.metadata.?annotations.orValue({})].exists(now, [oldObject.metadata.?annotations.orValue({})].exists(was,
            now != was && (size(now) + size(was) > 256 || [now, was].exists(side, side.exists(key,
              now[?key] != was[?key] && key.matches('hpa-guard.io/|ingress.class|alb.ingress.kubernetes.io/actions|affinity|sticky|persisten|hash-by|lb-method|balance-algorithm|/load-balance|target-group-attributes|target-type|service-upstream|use-cluster-ip|backend-config|upstream-policy|keda.sh/|traefik.ingress.kubernetes.io/service.|disable_cookies|openshift.io/balance'))))))
          || [object.metadata.?labels.orValue({})].exists(now, [oldObject.metadata.?labels.orValue({})].exists(was,
            now != was && (size(now) + size(was) > 256 || [now, was].exists(side, side.exists(key,
              now[?key] != was[?key] && key.matches('istio.io/persistent-session'))))))
          || [object, oldObject].exists_one(side,
            side.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'keda-operator')
          || [object, oldObject].exists_one(side,
            side.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"replicas"'))
  - name: advise.hpa-guard.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchPolicy: Equivalent
    timeoutSeconds: 5
    clientConfig:
      service:
        name: hpa-guard
        namespace: "hpa-guard"
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","hpa-guard"]
        # A misspelt mode comes here too, and is told so.
        - key: hpa-guard.io/mode
          operator: Exists
        - key: hpa-guard.io/mode
          operator: NotIn
          values: [enforce, "off"]
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: ["autoscaling"]
        apiVersions: [v2]
        resources: [horizontalpodautoscalers]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["keda.sh"]
        apiVersions: [v1alpha1]
        resources: [scaledobjects]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["apps"]
        apiVersions: [v1]
        resources: [deployments, statefulsets]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["argoproj.io"]
        apiVersions: [v1alpha1]
        resources: [rollouts]
        scope: Namespaced
    matchConditions:
      # KEDA drops its finalizer with an update that also changes the spec, which must not wait for the guard.
      - name: is-not-leaving-keda
        expression: request.resource.group != 'keda.sh' || !has(object.metadata.deletionTimestamp)
      - name: may-change-a-verdict
        expression: |-
          request.operation != 'UPDATE'
          || object.?spec != oldObject.?spec
          || [object.metadata.?annotations.orValue({})].exists(now, [oldObject.metadata.?annotations.orValue({})].exists(was,
            now != was && (size(now) + size(was) > 256 || [now, was].exists(side, side.exists(key,
              now[?key] != was[?key] && key.matches('hpa-guard.io/|ingress.class|alb.ingress.kubernetes.io/actions|affinity|sticky|persisten|hash-by|lb-method|balance-algorithm|/load-balance|target-group-attributes|target-type|service-upstream|use-cluster-ip|backend-config|upstream-policy|keda.sh/|traefik.ingress.kubernetes.io/service.|disable_cookies|openshift.io/balance'))))))
          || [object.metadata.?labels.orValue({})].exists(now, [oldObject.metadata.?labels.orValue({})].exists(was,
            now != was && (size(now) + size(was) > 256 || [now, was].exists(side, side.exists(key,
              now[?key] != was[?key] && key.matches('istio.io/persistent-session'))))))
          || [object, oldObject].exists_one(side,
            side.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'keda-operator')
          || [object, oldObject].exists_one(side,
            side.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"replicas"'))
  - name: releases.hpa-guard.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchPolicy: Equivalent
    timeoutSeconds: 5
    clientConfig:
      service:
        name: hpa-guard
        namespace: "hpa-guard"
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","hpa-guard"]
        - key: hpa-guard.io/mode
          operator: Exists
        - key: hpa-guard.io/mode
          operator: NotIn
          values: ["off"]
    # An update matches by its old labels too, which is how the guard learns that a revision has ended.
    objectSelector:
      matchLabels:
        owner: helm
      matchExpressions:
        - key: status
          operator: In
          values: [pending-install, pending-upgrade, pending-rollback, uninstalling]
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        scope: Namespaced
    matchConditions:
      - name: is-a-release
        expression: object.?type.orValue('') == 'helm.sh/release.v1'
  # These two always fail open, so that no pod and no route waits for a guard that is down.
  - name: pods.hpa-guard.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchPolicy: Equivalent
    timeoutSeconds: 5
    clientConfig:
      service:
        name: hpa-guard
        namespace: "hpa-guard"
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","hpa-guard"]
        - key: hpa-guard.io/mode
          operator: Exists
        - key: hpa-guard.io/mode
          operator: NotIn
          values: ["off"]
    rules:
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        scope: Namespaced
      - operations: [CREATE]
        apiGroups: ["batch"]
        apiVersions: [v1]
        resources: [jobs]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["batch"]
        apiVersions: [v1]
        resources: [cronjobs]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["apps"]
        apiVersions: [v1]
        resources: [daemonsets, replicasets]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [replicationcontrollers]
        scope: Namespaced
    matchConditions:
      - name: has-no-owner
        expression: size(object.metadata.?ownerReferences.orValue([])) == 0
      # KEDA drops its finalizer with an update that also changes the spec, which must not wait for the guard.
      - name: is-not-leaving-keda
        expression: request.resource.group != 'keda.sh' || !has(object.metadata.deletionTimestamp)
      - name: may-change-a-verdict
        expression: |-
          request.operation != 'UPDATE'
          || object.?spec != oldObject.?spec
          || [object.metadata.?annotations.orValue({})].exists(now, [oldObject.metadata.?annotations.orValue({})].exists(was,
            now != was && (size(now) + size(was) > 256 || [now, was].exists(side, side.exists(key,
              now[?key] != was[?key] && key.matches('hpa-guard.io/|ingress.class|alb.ingress.kubernetes.io/actions|affinity|sticky|persisten|hash-by|lb-method|balance-algorithm|/load-balance|target-group-attributes|target-type|service-upstream|use-cluster-ip|backend-config|upstream-policy|keda.sh/|traefik.ingress.kubernetes.io/service.|disable_cookies|openshift.io/balance'))))))
          || [object.metadata.?labels.orValue({})].exists(now, [oldObject.metadata.?labels.orValue({})].exists(was,
            now != was && (size(now) + size(was) > 256 || [now, was].exists(side, side.exists(key,
              now[?key] != was[?key] && key.matches('istio.io/persistent-session'))))))
          || [object, oldObject].exists_one(side,
            side.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'keda-operator')
          || [object, oldObject].exists_one(side,
            side.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"replicas"'))
  - name: traffic.hpa-guard.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    matchPolicy: Equivalent
    timeoutSeconds: 5
    clientConfig:
      service:
        name: hpa-guard
        namespace: "hpa-guard"
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","hpa-guard"]
        - key: hpa-guard.io/mode
          operator: Exists
        - key: hpa-guard.io/mode
          operator: NotIn
          values: ["off"]
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["networking.k8s.io"]
        apiVersions: [v1]
        resources: [ingresses]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["gateway.networking.k8s.io"]
        apiVersions: [v1]
        resources: [httproutes, grpcroutes]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["gateway.networking.k8s.io"]
        apiVersions: [v1alpha2]
        resources: [backendlbpolicies]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["gateway.networking.x-k8s.io"]
        apiVersions: [v1alpha1]
        resources: [xbackendtrafficpolicies]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["gateway.envoyproxy.io"]
        apiVersions: [v1alpha1]
        resources: [backendtrafficpolicies]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["networking.istio.io"]
        apiVersions: [v1]
        resources: [destinationrules]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["route.openshift.io"]
        apiVersions: [v1]
        resources: [routes]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: ["keda.sh"]
        apiVersions: [v1alpha1]
        resources: [scaledjobs]
        scope: Namespaced
    matchConditions:
      # KEDA drops its finalizer with an update that also changes the spec, which must not wait for the guard.
      - name: is-not-leaving-keda
        expression: request.resource.group != 'keda.sh' || !has(object.metadata.deletionTimestamp)
      - name: may-change-a-verdict
        expression: |-
          request.operation != 'UPDATE'
          || object.?spec != oldObject.?spec
          || [object.metadata.?annotations.orValue({})].exists(now, [oldObject.metadata.?annotations.orValue({})].exists(was,
            now != was && (size(now) + size(was) > 256 || [now, was].exists(side, side.exists(key,
              now[?key] != was[?key] && key.matches('hpa-guard.io/|ingress.class|alb.ingress.kubernetes.io/actions|affinity|sticky|persisten|hash-by|lb-method|balance-algorithm|/load-balance|target-group-attributes|target-type|service-upstream|use-cluster-ip|backend-config|upstream-policy|keda.sh/|traefik.ingress.kubernetes.io/service.|disable_cookies|openshift.io/balance'))))))
          || [object.metadata.?labels.orValue({})].exists(now, [oldObject.metadata.?labels.orValue({})].exists(was,
            now != was && (size(now) + size(was) > 256 || [now, was].exists(side, side.exists(key,
              now[?key] != was[?key] && key.matches('istio.io/persistent-session'))))))
          || [object, oldObject].exists_one(side,
            side.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'keda-operator')
          || [object, oldObject].exists_one(side,
            side.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"replicas"'))
---
# RBAC cannot limit a patch to one field. Without this, the guard could widen its own webhooks.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpa-guard
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        resourceNames: [hpa-guard]
  matchConditions:
    - name: by-the-guard
      expression: request.userInfo.username == 'system:serviceaccount:hpa-guard:hpa-guard'
  variables:
    - {name: now, expression: dyn(object)}
    - {name: was, expression: dyn(oldObject)}
  validations:
    - message: hpa-guard may change only the CA bundle of its webhooks
      expression: |-
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(key,
          variables.now.metadata[?key] == variables.was.metadata[?key])
        && size(variables.now.webhooks) == size(variables.was.webhooks)
        && variables.now.webhooks.all(now, variables.was.webhooks.exists(was,
          now.name == was.name
          && now.clientConfig.?service == was.clientConfig.?service
          && now.clientConfig.?url == was.clientConfig.?url
          && [now, was].all(side, side.all(key, key == 'clientConfig' || now[?key] == was[?key]))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hpa-guard
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: hpa-guard
    app.kubernetes.io/name: hpa-guard
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: hpa-guard
  validationActions: [Deny]
