# Records the metrics of Kyverno's cleanup controller from lapse's. Those that begin with lapse: are steps on the way.
groups:
  - name: lapse-kyverno-names
    rules:
      # It looks back, so that a counter keeps its labels through a restart.
      - record: lapse:resource:info
        expr: |-
          topk by (namespace, resource) (1, group by (job, namespace, resource, resource_group, resource_version, resource_resource, resource_kind) (
            label_join(label_join(label_join(label_join(last_over_time(lapse_resource_info{job="lapse"}[10m]),
              "resource_group", "", "group"), "resource_version", "", "version"), "resource_resource", "", "plural"), "resource_kind", "", "kind")
          ))
      - record: lapse:deleted:total
        expr: |-
          label_replace(label_replace(label_replace(
            sum without (reason) (lapse_objects_deleted_total{job="lapse"})
              * on (namespace, resource) group_left (resource_group, resource_version, resource_resource, resource_kind) lapse:resource:info{job="lapse"},
            "policy_type", "$1", "rule", "([^/]+)/.+"), "policy_namespace", "$1", "rule", "[^/]+/([^/]+)/.+"), "policy_name", "$1", "rule", ".+/([^/]+)")
      - record: lapse:failed:total
        expr: |-
          label_replace(label_replace(label_replace(
            sum without (reason) (lapse_objects_failed_total{job="lapse"})
              * on (namespace, resource) group_left (resource_group, resource_version, resource_resource, resource_kind) lapse:resource:info{job="lapse"},
            "policy_type", "$1", "rule", "([^/]+)/.+"), "policy_namespace", "$1", "rule", "[^/]+/([^/]+)/.+"), "policy_name", "$1", "rule", ".+/([^/]+)")

      - record: kyverno_ttl_controller_info
        expr: group without (resource, resource_kind) (lapse:resource:info{job="lapse"} and on (namespace, resource) lapse_resource_info{job="lapse"})
      - record: kyverno_ttl_controller_deletedobjects_total
        expr: sum without (rule, resource, resource_kind) (lapse:deleted:total{job="lapse", rule="ttl-label"})
      - record: kyverno_cleanup_controller_deletedobjects_total
        expr: |-
          sum without (rule, resource, resource_group, resource_version, resource_resource) (
            lapse:deleted:total{job="lapse", policy_type=~"(Cluster)?CleanupPolicy"})
      - record: kyverno_deleting_controller_deletedobjects_total
        expr: |-
          label_join(sum without (rule, resource_group, resource_version, resource_kind) (
            lapse:deleted:total{job="lapse", policy_type=~"(Namespaced)?DeletingPolicy"}), "resource", "", "resource_resource")
      - record: kyverno_ttl_controller_errors_total
        expr: sum without (rule, resource, resource_kind) (lapse:failed:total{job="lapse", rule="ttl-label"})
      - record: kyverno_cleanup_controller_errors_total
        expr: |-
          sum without (rule, resource, resource_group, resource_version, resource_resource) (
            lapse:failed:total{job="lapse", policy_type=~"(Cluster)?CleanupPolicy"})
      - record: kyverno_deleting_controller_errors_total
        expr: |-
          label_join(sum without (rule, resource_group, resource_version, resource_kind) (
            lapse:failed:total{job="lapse", policy_type=~"(Namespaced)?DeletingPolicy"}), "resource", "", "resource_resource")
