{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "mcplimit.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "mcplimit.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* A rule whose list is empty would admit everybody. */}}
    {{- with .proxies }}
    - ports:
        - {port: 9002}
        {{- if $.Values.networkPolicy.ambient }}
        - {port: 15008} # the mesh's tunnel
        {{- end }}
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with .monitors }}
    - ports: [{port: 9003}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- if .ambient }}
    - ports: [{port: 9003}]
      from: # the addresses from which Istio passes on the kubelet's probes
        - ipBlock: {cidr: 169.254.7.127/32}
        - ipBlock: {cidr: "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"}
    {{- end }}
{{- end }}
{{- end }}
