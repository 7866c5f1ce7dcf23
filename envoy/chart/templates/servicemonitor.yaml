{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "mcplimit.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "mcplimit.selector" . | nindent 6 }}
  endpoints:
    - {port: http-admin, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
