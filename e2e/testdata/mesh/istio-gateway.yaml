apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: public, namespace: ingress}
spec:
  gatewayClassName: istio
  listeners: [{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}]
---
apiVersion: v1
kind: Service
metadata: {name: public-istio, namespace: ingress}
spec:
  clusterIP: 10.96.0.4
  selector: {gateway.networking.k8s.io/gateway-name: public}
  ports: [{name: http, port: 80, targetPort: 80, protocol: TCP}]
---
apiVersion: v1
kind: Pod
metadata: {name: public, namespace: ingress, labels: {gateway.networking.k8s.io/gateway-name: public}}
spec: {containers: [{name: istio-proxy}]}
status: {phase: Running, podIP: 10.0.0.1, podIPs: [{ip: 10.0.0.1}], conditions: [{type: Ready, status: "True"}]}
