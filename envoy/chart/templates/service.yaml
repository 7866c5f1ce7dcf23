apiVersion: v1
kind: Service
metadata:
  {{- include "mcplimit.metadata" . | nindent 2 }}
spec:
  {{- if .Values.service.headless }}
  clusterIP: None
  {{- end }}
  selector:
    {{- include "mcplimit.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 9002, targetPort: grpc} # Istio speaks HTTP/2 to it only under this name
    - {name: http-admin, port: 9003, targetPort: http-admin}
