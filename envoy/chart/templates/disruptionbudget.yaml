apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "mcplimit.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1 # a lone replica must not keep its node from being drained
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "mcplimit.selector" . | nindent 6 }}
