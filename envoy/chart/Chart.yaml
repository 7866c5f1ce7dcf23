apiVersion: v2
name: mcplimit
description: Limits on MCP traffic, as an Envoy ext_proc filter
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0" # for the sleep in preStop
