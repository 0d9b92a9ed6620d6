# docs/operations.md says what to do about each. The chart narrows job="lapse" to its own namespace.
groups:
  - name: lapse
    rules:
      - alert: LapseNoLeader
        expr: |-
          max by (namespace) (lapse_leader{job="lapse"}) == 0 or absent(lapse_leader{job="lapse"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No lapse process is deleting.
      - alert: LapseDeletionsLate
        expr: |-
          histogram_quantile(0.9, sum by (namespace, le) (rate(lapse_timer_lateness_seconds_bucket{job="lapse"}[5m]))) > 60
          or
          max by (namespace) (min_over_time(lapse_queue_depth{job="lapse"}[5m])) > 0
            and sum by (namespace) (rate(lapse_timer_lateness_seconds_count{job="lapse"}[5m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Objects wait more than a minute past their deadline.
      - alert: LapseDeletionsFailing
        expr: |-
          sum by (namespace, resource, reason) (rate(lapse_objects_failed_total{job="lapse", reason!="Conflict"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Deleting {{ $labels.resource }} keeps failing as {{ $labels.reason }}.
      - alert: LapseMissingRights
        expr: |-
          max by (namespace, resource, rule) (
            lapse_resource_uncovered{job="lapse", reason=~"MissingRight|NoEmergencyStop"}
            or lapse_objects_protected{job="lapse", reason="Forbidden"}
            or 1 - lapse_policy_ready{job="lapse", reason="Forbidden"}
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: lapse lacks a right for {{ $labels.resource }}{{ $labels.rule }}.
      - alert: LapseBreakerTripped
        expr: |-
          max by (namespace, rule) (lapse_policy_ready{job="lapse", reason="LimitReached"}) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} has reached its limit, and deletes nothing."
      - alert: LapsePolicyBroken
        expr: |-
          max by (namespace, rule, reason) (lapse_policy_ready{job="lapse", reason!~"Forbidden|LimitReached|Paused|Suspended|Terminating"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} is not ready: {{ $labels.reason }}."
      - alert: LapseWatchUnhealthy
        expr: |-
          max by (namespace, resource) (
            1 - lapse_watch_healthy{job="lapse"} or lapse_resource_uncovered{job="lapse", reason=~"DiscoveryFailed|RightsUnknown"}
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: lapse cannot follow {{ $labels.resource }}.
      - alert: LapsePaused
        expr: |-
          max by (namespace, reason) (lapse_paused{job="lapse"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "All deletion is paused: {{ $labels.reason }}."
      - alert: LapseObjectsStuck
        expr: |-
          max by (namespace, resource) (lapse_objects_stuck{job="lapse"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Expired {{ $labels.resource }} are stuck on finalizers.
      - alert: LapseRecreationLoop
        expr: |-
          max by (namespace, resource) (max_over_time(lapse_objects_protected{job="lapse", reason="RecreationLoop"}[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Something keeps re-creating expired {{ $labels.resource }}.
