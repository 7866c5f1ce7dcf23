{{- $name := include "mcplimit.name" . }}
{{- $shared := .Values.store.url }}
{{- /* Proxies get this long to learn that a pod is leaving. A lone pod has no successor to wait for. */}}
{{- $notice := ternary 5 0 (not (empty $shared)) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "mcplimit.metadata" . | nindent 2 }}
spec:
  {{- if not (kindIs "invalid" .Values.replicas) }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  {{- if $shared }}
  minReadySeconds: {{ $notice }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- else }}
  strategy: {type: Recreate} # the volume's store serves one process
  {{- end }}
  selector:
    matchLabels:
      {{- include "mcplimit.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "mcplimit.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "mcplimit.pod" . | nindent 6 }}
      {{- range $field, $value := pick .Values "affinity" "topologySpreadConstraints" }}
      {{- with $value }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- $drain := ternary (ternary 60 10 (ne .Values.store.url "")) (int .Values.drainSeconds) (kindIs "invalid" .Values.drainSeconds) }}
      # After the drain, the counts are still to be written.
      terminationGracePeriodSeconds: {{ add $notice $drain 20 }}
      containers:
        - name: mcplimit
          {{- include "mcplimit.container" . | nindent 10 }}
          args:
            - serve
            - --policy=/etc/mcplimit/policies
            - --listen=:9002
            - --admin=:9003
            - --capture-dir=/var/lib/mcplimit/captures
            - --drain-delay={{ $notice }}s
            - --drain={{ $drain }}s
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/mcplimit/tls/tls.crt
            - --tls-key=/etc/mcplimit/tls/tls.key
            {{- end }}
            {{- if .Values.tls.requireClientCertificate }}
            - --tls-client-ca=/etc/mcplimit/tls/ca.crt
            {{- end }}
          {{- $env := .Values.env }}
          {{- range $variable, $secret := dict "MCPLIMIT_STORE_PASSWORD" .Values.store.passwordSecret "MCPLIMIT_ADMIN_TOKEN" .Values.adminTokenSecret }}
          {{- if $secret.name }}
          {{- $env = append $env (dict "name" $variable "valueFrom" (dict "secretKeyRef" $secret)) }}
          {{- end }}
          {{- end }}
          env:
            {{- with $env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
            - name: MCPLIMIT_STORE # last, so that it can refer to the others
              value: {{ $shared | default "/var/lib/mcplimit" | quote }}
          ports:
            - {name: grpc, containerPort: 9002}
            - {name: http-admin, containerPort: 9003}
          startupProbe: # the ports open once the store is read
            httpGet: {path: /healthz, port: http-admin}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http-admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http-admin}
            timeoutSeconds: 5
          volumeMounts:
            - {name: policies, mountPath: /etc/mcplimit/policies, readOnly: true}
            - {name: state, mountPath: /var/lib/mcplimit}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/mcplimit/tls, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: policies
          configMap: {name: {{ quote $name }}}
        - name: state
          {{- if $shared }}
          emptyDir: {} # only captures
          {{- else }}
          persistentVolumeClaim: {claimName: {{ .Values.store.volume.existingClaim | default $name | quote }}}
          {{- end }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
