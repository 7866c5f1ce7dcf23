# NAMESPACE, TARGET and KEYS are filled in by the test.
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: tokens, namespace: NAMESPACE}
spec:
  TARGET
  jwtRules: [{issuer: "https://auth.example.com", jwks: 'KEYS'}]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: users, namespace: NAMESPACE}
spec:
  TARGET
  rules: [{when: [{key: "request.auth.claims[role]", values: [user]}]}]
