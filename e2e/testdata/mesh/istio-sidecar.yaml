apiVersion: v1
kind: Pod
metadata: {name: mcp-server, namespace: tools, labels: {app: mcp-server}}
spec: {containers: [{name: server}]}
status: {phase: Running, podIP: 10.0.0.1, podIPs: [{ip: 10.0.0.1}], conditions: [{type: Ready, status: "True"}]}
