{{- /*
A running pod would keep its last valid policy, and then fail to start at its next restart. So an upgrade stops
here, before anything has changed, if `mcplimit check` fails.
*/}}
{{- if .Values.policies }}
{{- $name := print (include "mcplimit.name" .) "-check" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "mcplimit.policies" . | trim | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: # not the filter's, or the Service would send calls here
    app.kubernetes.io/name: mcplimit-check
    sidecar.istio.io/inject: "false" # a sidecar would never end
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- include "mcplimit.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "mcplimit.container" . | nindent 6 }}
      args: [check, /etc/mcplimit/policies]
      volumeMounts:
        - {name: policies, mountPath: /etc/mcplimit/policies, readOnly: true}
  volumes:
    - name: policies
      configMap: {name: {{ $name }}}
{{- end }}
