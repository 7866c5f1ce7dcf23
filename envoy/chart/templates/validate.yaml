{{- /* What the schema cannot explain, or would print a password to explain. All problems are listed at once. */}}
{{- $problems := list }}

{{- if not .Values.image.repository }}
{{- $problems = append $problems "image.repository is empty. There is no public image: build the Dockerfile, push it to your registry, and name it here." }}
{{- end }}

{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,55}[a-z0-9])?$" (include "mcplimit.name" .)) }}
{{- $problems = append $problems (printf "%q cannot name a Service. Set name to at most 57 small letters, digits and hyphens, beginning with a letter." (include "mcplimit.name" .)) }}
{{- end }}

{{- with .Values.store }}
{{- if not .url }}
{{- if gt (int $.Values.replicas) 1 }}
{{- $problems = append $problems (printf "replicas is %d, but there is no shared store, so each replica would allow the whole of every limit. Set store.url to a Valkey or Redis, or keep one replica." (int $.Values.replicas)) }}
{{- end }}
{{- if kindIs "invalid" $.Values.replicas }}
{{- $problems = append $problems "replicas is left to an autoscaler, but there is no shared store, so each replica would allow the whole of every limit. Set store.url to a Valkey or Redis." }}
{{- end }}
{{- if .passwordSecret.name }}
{{- $problems = append $problems "store.passwordSecret is set, but store.url is empty." }}
{{- end }}
{{- else if not (regexMatch "^rediss?://" .url) }}
{{- $problems = append $problems "store.url must begin with redis:// or rediss://. Leave it empty to keep counts on a volume." }}
{{- else if regexMatch "(?i)://.*:.*@|password=([^$]|[$][^(])" .url }}
{{- $problems = append $problems "store.url holds a password, which everyone who can read the pod would see. Put it in a Secret, and name that in store.passwordSecret. For the Sentinels' own, write $(NAME) and set NAME in env." }}
{{- end }}
{{- end }}

{{- $loaded := list }}
{{- $routed := false }}
{{- range $name, $text := .Values.policies }}
{{- if not (kindIs "string" $text) }}
{{- $problems = append $problems (printf "policies.%s must be text, since Helm would read 0123 as 83 and a key n as false. Write `%s: |` above the policy, or use --set-file policies.%s=FILE." $name $name $name) }}
{{- else if not (regexMatch "^[A-Za-z0-9][-._A-Za-z0-9]*$" $name) }}
{{- $problems = append $problems (printf "policies: %q cannot name a file. Use letters, digits, dots, hyphens and underscores." $name) }}
{{- else if not (contains ":" $text) }}
{{- $problems = append $problems (printf "policies.%s holds no policy. To read one from a file, use --set-file, not --set." $name) }}
{{- else }}
{{- $loaded = append $loaded ((fromYaml $text).name | default $name | toString) }}
{{- $routed = or $routed (hasKey (fromYaml $text) "routes") }}
{{- end }}
{{- end }}

{{- /* Each of these slips would answer every call with 500. */}}
{{- with .Values.attachment }}
{{- $service := include "mcplimit.name" $ }}
{{- $istio := contains (printf "outbound|9002||%s." (include "mcplimit.host" $)) . }}
{{- $gateway := contains (printf "{name: %q, namespace: %q, port: 9002}" $service $.Release.Namespace) . }}
{{- if not (or $istio $gateway) }}
{{- $problems = append $problems (printf "attachment does not point at this release. Give --set-file the output of `mcplimit envoy --for istio-… or envoy-gateway --filter %s.%s:9002`." $service $.Release.Namespace) }}
{{- end }}
{{- if and $istio $.Values.service.headless }}
{{- $problems = append $problems "service.headless is on, but Istio cannot send a filter's calls to a headless Service." }}
{{- end }}
{{- $entry := `key: mcplimit-policy, value: "([^"]*)"` }}
{{- $wanted := regexReplaceAll $entry (regexFind $entry .) "${1}" }}
{{- if and $wanted (not (has $wanted $loaded)) }}
{{- $problems = append $problems (printf "attachment names the policy %q, but policies holds %s. Use --set-file policies.%s=FILE; a name in the file overrides the key." $wanted (toJson $loaded) $wanted) }}
{{- else if and $gateway (gt (len $loaded) 1) (not $routed) (not (has "default" $loaded)) }}
{{- $problems = append $problems "Envoy Gateway cannot name a policy, and policies holds several. Give the one for this route routes: httproute/NAMESPACE/NAME/*." }}
{{- else if not $.Values.policies }}
{{- $problems = append $problems "attachment is set, but policies is empty." }}
{{- end }}
{{- end }}

{{- if and .Values.tls.requireClientCertificate (not .Values.tls.secretName) }}
{{- $problems = append $problems "tls.requireClientCertificate needs tls.secretName." }}
{{- end }}

{{- with .Values.networkPolicy }}
{{- if and .enabled (not .proxies) }}
{{- $problems = append $problems "networkPolicy.proxies is empty. Whoever reaches the gRPC port can claim to be any caller, so list the pods in which Envoy runs, such as [{podSelector: {matchLabels: {app: mcp-server}}}]." }}
{{- end }}
{{- if and .enabled $.Values.serviceMonitor.enabled (not .monitors) }}
{{- $problems = append $problems "serviceMonitor is enabled, but networkPolicy.monitors does not let Prometheus in." }}
{{- end }}
{{- end }}

{{- $values := dict "STORE" "store.url" "STORE_PASSWORD" "store.passwordSecret" "ADMIN_TOKEN" "adminTokenSecret" "DRAIN" "drainSeconds" "DRAIN_DELAY" "drainSeconds" "POLICY" "policies" "CAPTURE_DIR" "volumeMounts" "LISTEN" "the Service" "ADMIN" "the Service" }}
{{- range .Values.env }}
{{- $variable := .name }}
{{- if hasPrefix "MCPLIMIT_" $variable }}
{{- with get $values (trimPrefix "MCPLIMIT_" $variable) }}
{{- $problems = append $problems (printf "env: the chart sets what %s would. Use %s." $variable .) }}
{{- end }}
{{- end }}
{{- end }}

{{- with $problems }}
{{- fail (printf "\n- %s" (join "\n- " .)) }}
{{- end }}
