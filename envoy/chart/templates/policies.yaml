apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "mcplimit.metadata" . | nindent 2 }}
data:
  {{- include "mcplimit.policies" . | trim | nindent 2 }}
