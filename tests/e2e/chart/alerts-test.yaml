# For `promtool test rules`.
rule_files: [../../../charts/hpa-guard/files/alerts.yaml]
tests:
  - name: a healthy guard with one passing fault of each kind raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="hpa-guard", pod="a"}', values: 1x120}
      - {series: 'up{job="hpa-guard", pod="b"}', values: 0x120}
      - {series: 'apiserver_admission_webhook_rejection_count{name="enforce.hpa-guard.io", error_type="no_error"}', values: 0+5x120}
      - {series: 'apiserver_admission_webhook_rejection_count{name="enforce.hpa-guard.io", error_type="calling_webhook_error"}', values: 0x20 1x99}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="advise.hpa-guard.io"}', values: 0x20 1x99}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}', values: 0+5x120}
      - {series: 'hpa_guard_certificate_expiry_timestamp_seconds{certificate="serving"}', values: 2592000x120}
      - {series: 'hpa_guard_watch_last_contact_timestamp_seconds{resource="services"}', values: 0+60x120}
      - {series: 'hpa_guard_incomplete_checks_total{cause="read"}', values: 0x20 1x99}
      - {series: 'hpa_guard_review_duration_seconds_bucket{le="0.1"}', values: 0+9x120}
      - {series: 'hpa_guard_review_duration_seconds_bucket{le="+Inf"}', values: 0+9x120}
      - {series: 'hpa_guard_audit_leader{pod="a"}', values: 1x120}
      - {series: 'hpa_guard_audit_leader{pod="b"}', values: 0x120}
      - {series: 'hpa_guard_audit_last_success_timestamp_seconds{pod="a"}', values: 0+60x120}
      - {series: 'hpa_guard_audit_last_success_timestamp_seconds{pod="b"}', values: 0x120}
      - {series: 'hpa_guard_audit_blocked_hpas{namespace="shop", reason="at-max"}', values: _x20 1x9 stale}
      - {series: 'hpa_guard_audit_blocked_hpas{namespace="shop", reason="paused"}', values: 1x120}
      - {series: 'hpa_guard_audit_blocked_hpas{namespace="shop", reason="held-up"}', values: 1x120}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}

  - name: every alert fires on its fault
    interval: 1m
    input_series:
      - {series: 'up{job="hpa-guard"}', values: 0x120}
      - {series: 'apiserver_admission_webhook_rejection_count{name="enforce.hpa-guard.io", error_type="calling_webhook_error"}', values: 0+1x120}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="advise.hpa-guard.io"}', values: 0+1x120}
      - {series: 'hpa_guard_certificate_expiry_timestamp_seconds{certificate="ca"}', values: 86400x120}
      - {series: 'hpa_guard_watch_last_contact_timestamp_seconds{resource="services"}', values: 0x120}
      - {series: 'hpa_guard_incomplete_checks_total{cause="read"}', values: 0+1x120}
      - {series: 'hpa_guard_review_duration_seconds_bucket{le="1"}', values: 0+8x120}
      - {series: 'hpa_guard_review_duration_seconds_bucket{le="2.5"}', values: 0+9x120}
      - {series: 'hpa_guard_review_duration_seconds_bucket{le="+Inf"}', values: 0+9x120}
      - {series: hpa_guard_audit_leader, values: 1x120}
      - {series: hpa_guard_audit_last_success_timestamp_seconds, values: 0x120}
      - {series: 'hpa_guard_audit_blocked_hpas{namespace="shop", reason="quota"}', values: 2x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="HpaGuardDown"}', value: 1}
          - {labels: '{alertname="HpaGuardBlocksWrites"}', value: 1}
          - {labels: '{alertname="HpaGuardBypassed"}', value: 1}
          - {labels: '{alertname="HpaGuardCertificateExpiring"}', value: 1}
          - {labels: '{alertname="HpaGuardWatchStale"}', value: 1}
          - {labels: '{alertname="HpaGuardChecksIncomplete"}', value: 1}
          - {labels: '{alertname="HpaGuardSlow"}', value: 1}
          - {labels: '{alertname="HpaGuardAuditStale"}', value: 1}
          - {labels: '{alertname="HpaCannotScale"}', value: 1}

  - name: the alert for a team names its namespace and the cause, and outlasts a change of leader
    interval: 1m
    input_series:
      - {series: 'hpa_guard_audit_blocked_hpas{pod="a", namespace="shop", reason="quota"}', values: 1x9 stale}
      - {series: 'hpa_guard_audit_blocked_hpas{pod="b", namespace="shop", reason="quota"}', values: _x10 1x20}
    alert_rule_test:
      - {alertname: HpaCannotScale, eval_time: 14m, exp_alerts: []}
      - alertname: HpaCannotScale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, reason: quota}
            exp_annotations:
              summary: An HPA in namespace shop cannot scale (quota).
              description: Run hpa-guard audit -n shop to find it, and hpa-guard explain for the fix.
