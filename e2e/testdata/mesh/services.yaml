# The MCP server, a neighbour on each side of it, and mcplimit in a namespace of its own.
apiVersion: v1
kind: Namespace
metadata: {name: tools, labels: {kubernetes.io/metadata.name: tools}}
---
apiVersion: v1
kind: Namespace
metadata: {name: ingress, labels: {kubernetes.io/metadata.name: ingress}}
---
apiVersion: v1
kind: Namespace
metadata: {name: mcp, labels: {kubernetes.io/metadata.name: mcp}}
---
apiVersion: v1
kind: Service
metadata: {name: mcp-server, namespace: tools, labels: {istio.io/use-waypoint: waypoint}}
spec:
  clusterIP: 10.96.0.1
  selector: {app: mcp-server}
  ports: [{name: http, port: 3000, targetPort: 3000, protocol: TCP}, {name: http-admin, port: 3001, targetPort: 3001, protocol: TCP}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: tools, labels: {istio.io/use-waypoint: waypoint}}
spec:
  clusterIP: 10.96.0.2
  ports: [{name: http, port: 80, targetPort: 80, protocol: TCP}]
---
# By this port's name, Istio would speak HTTP/1.1 to it.
apiVersion: v1
kind: Service
metadata: {name: mcplimit, namespace: mcp}
spec:
  clusterIP: 10.96.0.3
  ports: [{name: http, port: 9002, targetPort: 9002, protocol: TCP}]
