# The name of the Service and of the other objects. Default: the release's name.
name: ""

image:
  # Required. Build the Dockerfile, and push it to a registry of your own.
  repository: ""
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names of Secrets

# More than one needs store.url. So does null, which leaves the number to an autoscaler.
replicas: 1

# The text of each policy, by name: --set-file policies.tools=tools.yaml, or `tools: |` and the text below it.
# Running pods reload a change. With none, every route must carry its policy in Envoy's configuration.
policies: {}

store:
  # A shared Valkey or Redis, as for `serve --store`, without the password. Sentinels with one of their own take
  # sentinel_password=$(NAME), where env reads NAME, URL-escaped, from a Secret.
  url: ""
  passwordSecret: {name: "", key: password}
  # Without a URL, counts, idempotency records and captures are kept on a volume, which outlives the release.
  volume:
    size: 4Gi
    storageClass: "" # default: the cluster's
    existingClaim: ""

# The bearer token for the admin calls that show callers or change state. Without it they work only from inside
# the pod, or through `kubectl port-forward`.
adminTokenSecret: {name: "", key: token}

# TLS on the gRPC port, from a Secret with tls.crt and tls.key. Envoy needs its side of it: --filter-ca,
# or in a mesh a DestinationRule or BackendTLSPolicy. Not needed where the mesh encrypts the hop.
tls:
  secretName: ""
  requireClientCertificate: false # signed by the Secret's ca.crt

# Whoever reaches the gRPC port can claim to be any caller. Both lists hold NetworkPolicy peers.
networkPolicy:
  enabled: true
  proxies: [] # required: the pods in which Envoy runs
  monitors: [] # who may reach the admin port, such as Prometheus
  ambient: false # whether these pods are in Istio's ambient mesh

service:
  # For a plain Envoy that finds the replicas by DNS, and balances them itself. Leave it off in Istio.
  headless: false

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s

# What `mcplimit envoy --for istio-…` or `--for envoy-gateway` printed: --set-file attachment=attachment.yaml
attachment: ""

# How long running calls get to finish when a pod stops. By default 60 with a shared store; else 10, since
# no other pod takes calls meanwhile.
drainSeconds: null

# Further flags of `serve`, as container variables: [{name: MCPLIMIT_MAX_BODY, value: 32MiB}]
env: []
volumes: []
volumeMounts: []

# There is no memory limit: a filter that is killed fails every call that it holds.
resources:
  requests: {cpu: 100m, memory: 128Mi}

# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
