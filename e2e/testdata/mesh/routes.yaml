apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: mcp, namespace: tools}
spec:
  parentRefs: [{name: public, namespace: ingress}]
  hostnames: [mcp.example.com]
  rules: [{backendRefs: [{name: mcp-server, port: 3000}], matches: [{path: {type: PathPrefix, value: /}}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: tools}
spec:
  parentRefs: [{name: public, namespace: ingress}]
  hostnames: [www.example.com]
  rules: [{backendRefs: [{name: web, port: 80}], matches: [{path: {type: PathPrefix, value: /}}]}]
