{{- /* `mcplimit envoy` derives these objects from the policy, which a chart cannot do. validate.yaml checks them. */}}
{{ .Values.attachment }}
