apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: classic, namespace: ingress}
spec:
  selector: {istio: ingressgateway}
  servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: mcp, namespace: tools}
spec:
  hosts: [mcp.example.com]
  gateways: [ingress/classic]
  http:
  - name: mcp
    match: [{uri: {prefix: /mcp}}]
    route: [{destination: {host: mcp-server.tools.svc.cluster.local, port: {number: 3000}}}]
    retries: {attempts: 2, retryOn: 5xx}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: web, namespace: tools}
spec:
  hosts: [www.example.com]
  gateways: [ingress/classic]
  http: [{route: [{destination: {host: web.tools.svc.cluster.local}}]}]
