{{- define "mcplimit.name" -}}
{{ .Values.name | default .Release.Name }}
{{- end }}

{{- define "mcplimit.host" -}}
{{ include "mcplimit.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "mcplimit.selector" -}}
app.kubernetes.io/name: mcplimit
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "mcplimit.labels" -}}
{{ include "mcplimit.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The labels come last, so that a caller can add to them. */}}
{{- define "mcplimit.metadata" -}}
name: {{ include "mcplimit.name" . | quote }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "mcplimit.labels" . | nindent 2 }}
{{- end }}

{{- /* JSON strings keep every byte of a policy, whatever its line ends and indentation. */}}
{{- define "mcplimit.policies" -}}
{{- range $name, $text := .Values.policies }}
{{ print $name ".yaml" | toJson }}: {{ toJson $text }}
{{- else -}}
{}
{{- end }}
{{- end }}

{{- /* What the filter's pods and the policy check's pod have in common. */}}
{{- define "mcplimit.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false # a Service's variables would begin with MCPLIMIT_, like our flags
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" }}
{{- with $value }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "mcplimit.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}
