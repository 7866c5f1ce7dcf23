apiVersion: v2
name: mcplimit
description: Limits on MCP traffic, as an Envoy ext_proc filter
type: application
version: 0.2.0-dev
appVersion: 0.2.0-dev
kubeVersion: ">=1.27.0-0" # for unhealthyPodEvictionPolicy
