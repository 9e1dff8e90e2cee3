# A Prometheus rule file. It expects the guard to be scraped as job="hpa-guard".
groups:
  - name: hpa-guard
    rules:
      - alert: HpaGuardDown
        expr: absent(up{job="hpa-guard"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of hpa-guard answers.
          description: Namespaces in enforce mode refuse writes to workloads and HPAs. Run hpa-guard doctor.
      # From the API server, the only one to see a call that never arrives.
      - alert: HpaGuardBlocksWrites
        expr: |
          sum(increase(apiserver_admission_webhook_rejection_count{name=~".+[.]hpa-guard[.]io", error_type="calling_webhook_error"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Writes are refused because the API server cannot call hpa-guard.
          description: Look for a firewall, a certificate that is not trusted, or no ready replica. Run hpa-guard doctor.
      - alert: HpaGuardBypassed
        expr: sum(increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]hpa-guard[.]io"}[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Writes are admitted unjudged because the API server cannot call hpa-guard.
          description: Look for a firewall, a certificate that is not trusted, or no ready replica. Run hpa-guard doctor.
      - alert: HpaGuardCertificateExpiring
        expr: min by (certificate) (hpa_guard_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate of hpa-guard has less than a week left.
          description: It should have been renewed by now. Read the log of the guard, or of whatever issues it.
      - alert: HpaGuardWatchStale
        expr: time() - min by (resource) (hpa_guard_watch_last_contact_timestamp_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica of hpa-guard has lost its watch of {{ $labels.resource }}.
          description: Its warnings may be out of date. Look for "watch interrupted" in its log.
      - alert: HpaGuardChecksIncomplete
        expr: sum by (cause) (increase(hpa_guard_incomplete_checks_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: hpa-guard keeps admitting writes that it could not check in full ({{ $labels.cause }}).
          description: Look for "check incomplete" or "cannot claim" in its log. The usual causes are RBAC and a slow API server.
      - alert: HpaGuardSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(hpa_guard_review_duration_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of the writes that hpa-guard judges wait over a second.
          description: Its live reads are slow, or it is short of cpu.
      - alert: HpaGuardAuditStale
        # The gauge is 0 until a first success, so `for` is what gives a new leader time.
        expr: time() - hpa_guard_audit_last_success_timestamp_seconds > 3600 and hpa_guard_audit_leader == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The background audit of hpa-guard does not complete.
          description: Its gauges and reports are out of date. Read the log of the replica that audits.
      # For the teams that own the namespaces. An HPA that is paused or held up has all the pods that it wants.
      - alert: HpaCannotScale
        expr: sum by (namespace, reason) (hpa_guard_audit_blocked_hpas{reason!~"paused|held-up"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An HPA in namespace {{ $labels.namespace }} cannot scale ({{ $labels.reason }}).
          description: Run hpa-guard audit -n {{ $labels.namespace }} to find it, and hpa-guard explain for the fix.
