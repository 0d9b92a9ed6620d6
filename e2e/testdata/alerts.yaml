# For "promtool test rules". Each case has a time or a series for which the alert must stay silent.
rule_files: [../../deploy/chart/monitoring/alerts.yaml]
tests:
  - name: two standbys, after a failover that raises nothing
    interval: 1m
    input_series:
      - {series: 'lapse_leader{job="lapse", namespace="lapse", instance="a"}', values: 1x5 0x30}
      - {series: 'lapse_leader{job="lapse", namespace="lapse", instance="b"}', values: 0x7 1x10 0x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: LapseNoLeader
      - eval_time: 30m
        alertname: LapseNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, namespace: lapse}
            exp_annotations: {summary: "No lapse process is deleting."}

  - name: no process at all
    interval: 1m
    input_series:
      - {series: 'lapse_leader{job="lapse", namespace="lapse"}', values: 1x5 stale}
    alert_rule_test:
      - eval_time: 8m
        alertname: LapseNoLeader
      - eval_time: 15m
        alertname: LapseNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: lapse}
            exp_annotations: {summary: "No lapse process is deleting."}

  - name: a backlog that lasts
    interval: 1m
    input_series:
      - {series: 'lapse_timer_lateness_seconds_bucket{job="lapse", namespace="lapse", le="60"}', values: 0+100x20 2000x30}
      - {series: 'lapse_timer_lateness_seconds_bucket{job="lapse", namespace="lapse", le="300"}', values: 0+100x50}
      - {series: 'lapse_timer_lateness_seconds_bucket{job="lapse", namespace="lapse", le="+Inf"}', values: 0+100x50}
    alert_rule_test:
      - eval_time: 20m
        alertname: LapseDeletionsLate
      - eval_time: 40m
        alertname: LapseDeletionsLate
        exp_alerts:
          - exp_labels: {severity: warning, namespace: lapse}
            exp_annotations: {summary: "Objects wait more than a minute past their deadline."}

  - name: workers that hang
    interval: 1m
    input_series:
      - {series: 'lapse_queue_depth{job="lapse", namespace="lapse"}', values: 32x50}
      - {series: 'lapse_timer_lateness_seconds_count{job="lapse", namespace="lapse"}', values: 0+100x20 2000x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: LapseDeletionsLate
      - eval_time: 40m
        alertname: LapseDeletionsLate
        exp_alerts:
          - exp_labels: {severity: warning, namespace: lapse}
            exp_annotations: {summary: "Objects wait more than a minute past their deadline."}

  - name: failures that last, beside conflicts and a single one
    interval: 1m
    input_series:
      - {series: 'lapse_objects_failed_total{job="lapse", namespace="lapse", resource="pods", reason="Forbidden"}', values: 0+1x30}
      - {series: 'lapse_objects_failed_total{job="lapse", namespace="lapse", resource="pods", reason="Conflict"}', values: 0+9x30}
      - {series: 'lapse_objects_failed_total{job="lapse", namespace="lapse", resource="secrets", reason="ServerError"}', values: 0 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: LapseDeletionsFailing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: lapse, resource: pods, reason: Forbidden}
            exp_annotations: {summary: "Deleting pods keeps failing as Forbidden."}

  - name: missing rights
    interval: 1m
    input_series:
      - {series: 'lapse_resource_uncovered{job="lapse", namespace="lapse", resource="pods", reason="MissingRight"}', values: 1x30}
      - {series: 'lapse_resource_uncovered{job="lapse", namespace="lapse", resource="nodes", reason="WatchFailing"}', values: 1x30}
      - {series: 'lapse_objects_protected{job="lapse", namespace="lapse", resource="secrets", reason="Forbidden"}', values: 3x30}
      - {series: 'lapse_objects_protected{job="lapse", namespace="lapse", resource="services", reason="Forbidden"}', values: 0x30}
      - {series: 'lapse_policy_ready{job="lapse", namespace="lapse", rule="ExpiryPolicy/ci/a", reason="Forbidden"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: LapseMissingRights
        exp_alerts:
          - exp_labels: {severity: warning, namespace: lapse, resource: pods}
            exp_annotations: {summary: "lapse lacks a right for pods."}
          - exp_labels: {severity: warning, namespace: lapse, resource: secrets}
            exp_annotations: {summary: "lapse lacks a right for secrets."}
          - exp_labels: {severity: warning, namespace: lapse, rule: ExpiryPolicy/ci/a}
            exp_annotations: {summary: "lapse lacks a right for ExpiryPolicy/ci/a."}
      - eval_time: 20m
        alertname: LapsePolicyBroken

  - name: policies in each state
    interval: 1m
    input_series:
      - {series: 'lapse_policy_ready{job="lapse", namespace="lapse", rule="ExpiryPolicy/ci/a", reason="Active"}', values: 1x30}
      - {series: 'lapse_policy_ready{job="lapse", namespace="lapse", rule="ExpiryPolicy/ci/b", reason="LimitReached"}', values: 0x30}
      - {series: 'lapse_policy_ready{job="lapse", namespace="lapse", rule="ExpiryPolicy/ci/c", reason="InvalidPolicy"}', values: 0x30}
      - {series: 'lapse_policy_ready{job="lapse", namespace="lapse", rule="ExpiryPolicy/ci/d", reason="Suspended"}', values: 0x30}
      - {series: 'lapse_policy_ready{job="lapse", namespace="lapse", rule="ExpiryPolicy/ci/e", reason="Paused"}', values: 0x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: LapseBreakerTripped
        exp_alerts:
          - exp_labels: {severity: warning, namespace: lapse, rule: ExpiryPolicy/ci/b}
            exp_annotations: {summary: "ExpiryPolicy/ci/b has reached its limit, and deletes nothing."}
      - eval_time: 20m
        alertname: LapsePolicyBroken
        exp_alerts:
          - exp_labels: {severity: warning, namespace: lapse, rule: ExpiryPolicy/ci/c, reason: InvalidPolicy}
            exp_annotations: {summary: "ExpiryPolicy/ci/c is not ready: InvalidPolicy."}

  - name: a watch that stays down, one that comes back, and a broken API group
    interval: 1m
    input_series:
      - {series: 'lapse_watch_healthy{job="lapse", namespace="lapse", resource="pods"}', values: 0x30}
      - {series: 'lapse_watch_healthy{job="lapse", namespace="lapse", resource="secrets"}', values: 0x5 1x25}
      - {series: 'lapse_resource_uncovered{job="lapse", namespace="lapse", resource="*.example.com", reason="DiscoveryFailed"}', values: 1x30}
    alert_rule_test:
      - eval_time: 15m
        alertname: LapseWatchUnhealthy
        exp_alerts:
          - exp_labels: {severity: warning, namespace: lapse, resource: pods}
            exp_annotations: {summary: "lapse cannot follow pods."}
          - exp_labels: {severity: warning, namespace: lapse, resource: "*.example.com"}
            exp_annotations: {summary: "lapse cannot follow *.example.com."}

  - name: a stop that was forgotten
    interval: 1m
    input_series:
      - {series: 'lapse_paused{job="lapse", namespace="lapse", reason="Paused"}', values: 1x30}
      - {series: 'lapse_paused{job="lapse", namespace="lapse", reason="ClockSkew"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: LapsePaused
        exp_alerts:
          - exp_labels: {severity: warning, namespace: lapse, reason: Paused}
            exp_annotations: {summary: "All deletion is paused: Paused."}

  - name: finalizers
    interval: 1m
    input_series:
      - {series: 'lapse_objects_stuck{job="lapse", namespace="lapse", resource="namespaces"}', values: 1x40}
      - {series: 'lapse_objects_stuck{job="lapse", namespace="lapse", resource="pods"}', values: 1x10 0x30}
    alert_rule_test:
      - eval_time: 35m
        alertname: LapseObjectsStuck
        exp_alerts:
          - exp_labels: {severity: info, namespace: lapse, resource: namespaces}
            exp_annotations: {summary: "Expired namespaces are stuck on finalizers."}

  - name: a loop, with gaps between its rounds
    interval: 1m
    input_series:
      - {series: 'lapse_objects_protected{job="lapse", namespace="lapse", resource="pods", reason="RecreationLoop"}', values: 1x7 0 1x20}
      - {series: 'lapse_objects_protected{job="lapse", namespace="lapse", resource="secrets", reason="Protected"}', values: 1x30}
    alert_rule_test:
      - eval_time: 18m
        alertname: LapseRecreationLoop
        exp_alerts:
          - exp_labels: {severity: info, namespace: lapse, resource: pods}
            exp_annotations: {summary: "Something keeps re-creating expired pods."}
