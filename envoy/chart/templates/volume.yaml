{{- if not (or .Values.store.url .Values.store.volume.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "mcplimit.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep # without its records, a retried write would run again
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.store.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.store.volume.size }}}
{{- end }}
