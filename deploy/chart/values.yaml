# No image is published. docs/install.md says how to build one and bring it to your nodes.
image:
  repository: lapse
  tag: local
  digest: "" # used in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: [] # such as [{name: registry}]

# What lapse may delete. With all of these off, it has only the rights of ClusterRoles that are labelled for it or for Kyverno.
presets:
  podsAndJobs: false
  configMaps: false
  # Helm releases, and the kinds that most charts are made of. That includes reading and deleting Secrets.
  helmReleases: false
  # Namespaces, with all that is in them.
  namespaces: false
  # List and watch every resource, Secrets included, so that no protection goes unseen. Unset, it is on with presets.namespaces.
  readEverything: null
  # The narrower ways to let lapse see protected Secrets and custom resources.
  readSecrets: false
  readCustomResources: [] # such as [{apiGroups: [postgresql.cnpg.io], resources: [clusters]}]
# More RBAC rules, such as [{apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, delete]}].
extraRules: []

# Write audit lines for what would be deleted, and delete nothing.
dryRun: false

# Each of these is the flag of that name in docs/flags.md. An empty one leaves the flag's default.
scope:
  namespaces: []
  resources: []
  excludeResources: []
  shard: "" # such as 2/3
protect:
  namespaces: []
  resources: []
  owners: []
  selectors: [] # such as [{matchLabels: {keep: "true"}}, {matchExpressions: [{key: tier, operator: In, values: [prod]}]}]
  max: "" # the latest end of a protection that has one, as in 30d
  # No flag: admission refuses a new "never", and a new protection without an end, from all but these groups.
  endless:
    refuse: false
    groups: ["system:masters", "kubeadm:cluster-admins"]
deleteRate: 200
deleteBurst: 1000
workers: 32
maxDeletes: 0
maxDeletesPer: 1h
extraArgs: []

# Warn this long before each deletion, as in 1h or 2d.
warnBefore: ""
# A webhook for warnings, deletions and tripped breakers: its address, or better a Secret that has it.
notify:
  url: ""
  secretName: ""
  secretKey: url
  format: json # or slack, google-chat, teams, discord
  # Teams' own webhooks. A Namespace picks one with the annotation lapse.dev/notify, and then posts nowhere else.
  channels: {} # such as {shop: {secretName: shop-hook, secretKey: url, format: slack}}
# Store each object before it is deleted, in a bucket or on a volume. docs/archive.md has the details.
archive:
  url: "" # such as s3://bucket/prefix?region=eu-west-1
  credentialsSecret: "" # with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; or see serviceAccountAnnotations
  existingClaim: "" # in place of url; every replica mounts it, so it must be ReadWriteMany
  secrets: false # archive Secrets too, unencrypted
  retention: 30d # or never
# Add what lapse's users need to Kubernetes' roles view, edit and admin.
aggregateRoles: true
# Who else may read lapse's settings and rights. Users need that only where there is no webhook to answer them.
settingsReaders: [] # such as [{kind: Group, name: developers}]

# Grant Roles in scope.namespaces, and no ClusterRole. There is then no webhook, and cluster policies do not run.
namespaceOnly: false
# Where several installs each have their own scope.namespaces, leave this on in one at most.
clusterPolicies: true

kyverno:
  # The name of Kyverno's Helm release, by which the roles of its cleanup controller are found.
  release: kyverno
  # The ConfigMap with its resourceFilters, as namespace/name, or "" for none. One of that name in Kyverno's own namespace counts too.
  config: kyverno/kyverno

# Checks each policy, and that its author may delete what it names. It also answers users' commands.
webhook:
  enabled: true
  # The port in the Pod, which the API server must reach. A private GKE cluster lets it reach 10250.
  port: 9443

admissionPolicies:
  # Warn whoever writes a label that will not do what they expect.
  warnings: true
  # Require the right to delete an object from whoever gives it a TTL or takes its protection off.
  # Where there is no webhook, this also checks the rights of a policy's author.
  requireDeleteRight: true
  # Refuse lapse's own DELETE of a protected object.
  backstop: true
  # Refuse a new protection that lapse could not honour, or that is misspelt. Unset, it is on unless the three above are all off.
  checkProtections: null

# The first two need the Prometheus Operator's CRDs. The labels are those by which each object is picked up.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    kyvernoNames: false # also record Kyverno's cleanup metrics
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

replicas: 2
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}
# Set runAsUser to null where the cluster picks the user, as OpenShift does.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  seccompProfile: {type: RuntimeDefault}
serviceAccountAnnotations: {}
extraEnv: []
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
