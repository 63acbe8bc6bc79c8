# Raft groups, each a StatefulSet. Raising this adds cells and rebalances. Lowering it drains the
# last cells, which are removed by the first upgrade after they are empty.
cells: 1
# In each cell: 3 or 5, or 1 for a trial. It can be raised later, but not lowered.
replicas: 3

image:
  # Built from the Dockerfile of the project, and pushed to a registry of yours.
  repository: grainmesh
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

clusterDomain: cluster.local

embedder:
  # As --embedder. If empty, the cluster's own model, or at first the one that the image holds.
  source: ""
  # A secret whose "api-key" is the key of an embedding endpoint.
  apiKeySecret: ""

qdrant:
  # A Qdrant server, in place of the one that each node embeds.
  url: ""
  # A secret whose "api-key" is its key.
  apiKeySecret: ""

# Added to the environment of nodes and routers, as for OTEL_* and GRAINMESH_* settings.
env: []

tls:
  # More names and IP addresses for the certificate that clients see.
  names: []
  # Secrets of your own, each with tls.crt, tls.key and ca.crt. docs/kubernetes.md has their names.
  existingSecret: ""
  existingClusterSecret: ""
  certManager:
    # Has cert-manager issue and renew the certificates that no existing secret supplies.
    enabled: false
    # The issuer of the certificate that clients see. If empty, a CA that the chart sets up.
    issuerRef: {}

adminToken:
  # A secret of your own whose "token" is 32 or more random characters.
  existingSecret: ""

node:
  # A change holds for new cells only. Enlarge an existing volume by editing its claim.
  storage:
    size: 20Gi
    # The cluster's default if empty.
    className: ""
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}
  # Of the etcd member beside it.
  memberResources:
    requests: {cpu: 200m, memory: 512Mi}
    limits: {memory: 1Gi}
  # "required" leaves a replica pending rather than put it on the host of another of its cell.
  spread: required
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

router:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 192Mi}
    limits: {memory: 1Gi}
  autoscaling:
    enabled: false
    maxReplicas: 8
    # Percent of the CPU request. One router uses little more than a core.
    targetCPU: 200
  service:
    type: ClusterIP
    annotations: {}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

# Of the pods that resize, back up, restore and load-test.
jobs:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

# On OpenShift, which picks the ids itself, set the three ids to null.
podSecurityContext:
  runAsUser: 7410
  runAsGroup: 7410
  fsGroup: 7410

networkPolicy:
  enabled: true
  # Who may reach the routers, as peers of a NetworkPolicy. By default, the release's namespace.
  clients:
    - podSelector: {}
  # Who may reach /metrics, once the ServiceMonitor is on. By default, any namespace.
  scrapers:
    - namespaceSelector: {}

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # For the two objects of the operator, to match your Prometheus's selectors.
  labels: {}

backup:
  enabled: false
  schedule: "17 3 * * *"
  # Exports what has been erased, so that a restore does not bring it back.
  tombstonesSchedule: "47 * * * *"
  keep: 7
  # A claim of your own, in place of the one that the chart makes.
  existingClaim: ""
  storage:
    size: 100Gi
    className: ""

# Runs a Job that restores into this release, which must be empty.
restore:
  # The claim that holds the backup.
  claim: ""
  # The backup's folder in it.
  path: ""
  # A later export of tombstones in it.
  tombstones: ""

# Stops one cell and runs a Job that founds its log anew from one replica, after a lost quorum.
recover:
  enabled: false
  cell: 0
  replica: 0

bench:
  # Runs `grainmesh bench load` once for each install or upgrade.
  enabled: false
  args: ["--workload=mixed", "--duration=60"]
