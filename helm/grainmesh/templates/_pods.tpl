{{/* What every pod has. Takes (list $ values), where the values say where it may run. */}}
{{- define "grainmesh.pod" -}}
{{- $top := first . -}}
automountServiceAccountToken: false
# The links of a Service named grainmesh would look like unknown GRAINMESH_* settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
  {{- range $key, $id := $top.Values.podSecurityContext }}
  {{- if $id }}
  {{ $key }}: {{ int64 $id }}
  {{- end }}
  {{- end }}
{{- with $top.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with (last .).nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with (last .).tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end -}}

{{/* What every container has. Takes (list $ resources). */}}
{{- define "grainmesh.container" -}}
{{- $top := first . -}}
image: {{ printf "%s:%s" $top.Values.image.repository ($top.Values.image.tag | default $top.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $top.Values.image.pullPolicy }}
command: [grainmesh]
resources: {{ toJson (last .) }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* An argument with a user's text in it, in which Kubernetes would otherwise expand $(NAME). */}}
{{- define "grainmesh.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end -}}

{{/* Takes (list $ name …). Each is mounted at /etc/grainmesh/NAME; "ca" has no private key. */}}
{{- define "grainmesh.volumes" -}}
{{- $top := first . -}}
{{- $tls := include "grainmesh.tlsSecret" $top -}}
{{- $secrets := dict "tls" $tls "ca" $tls "cluster-tls" (include "grainmesh.clusterSecret" $top) "admin" (include "grainmesh.tokenSecret" $top) -}}
- {name: tmp, emptyDir: {}}
{{- range rest . }}
- name: {{ . }}
  secret:
    secretName: {{ get $secrets . | quote }}
    defaultMode: 0440
    {{- if eq . "ca" }}
    items: [{key: ca.crt, path: ca.crt}]
    {{- end }}
{{- end }}
{{- end -}}

{{/* Takes a list of those names. */}}
{{- define "grainmesh.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- range . }}
- {name: {{ . }}, mountPath: /etc/grainmesh/{{ . }}, readOnly: true}
{{- end }}
{{- end -}}

{{/* Takes the seconds before which the container is not ready. */}}
{{- define "grainmesh.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: HTTPS}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: HTTPS}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: HTTPS}
  initialDelaySeconds: {{ . }}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end -}}

{{/* The arguments that say which replica a process is. Takes (list $ cell name). */}}
{{- define "grainmesh.replicaArgs" -}}
{{- $top := first . -}}
- --data=/data/replica
- --cluster={{ include "grainmesh.name" $top }}
- --cell={{ index . 1 }}
- --name={{ last . }}
- --replicas={{ include "grainmesh.replicas" (initial .) }}
- --listen=0.0.0.0:7500
- --cluster-tls=/etc/grainmesh/cluster-tls
- --log-format=json
{{- end -}}

{{/* The pod of a Job. Takes a dict of top, component, args, perhaps claim, and reaches: a list
with "ca" if it calls routers, and "cluster-tls" if it calls nodes. */}}
{{- define "grainmesh.jobPod" -}}
{{- $secrets := append .reaches "admin" -}}
metadata:
  labels: {{- include "grainmesh.component" (list .top .component) | nindent 4 }}
spec:
  {{- include "grainmesh.pod" (list .top .top.Values.jobs) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: {{ .component }}
      {{- include "grainmesh.container" (list .top .top.Values.jobs.resources) | nindent 6 }}
      args:
        {{- range .args }}
        - {{ include "grainmesh.literal" . }}
        {{- end }}
        - --token-file=/etc/grainmesh/admin/token
        {{- if has "ca" .reaches }}
        - --server={{ include "grainmesh.routerHost" .top }}:7410
        - --ca=/etc/grainmesh/ca/ca.crt
        {{- else }}
        - --server={{ include "grainmesh.seeds" .top }}
        {{- end }}
        {{- if has "cluster-tls" .reaches }}
        - --cluster-tls=/etc/grainmesh/cluster-tls
        {{- end }}
      volumeMounts:
        {{- include "grainmesh.mounts" $secrets | nindent 8 }}
        {{- if .claim }}
        - {name: backups, mountPath: /backups}
        {{- end }}
  volumes:
    {{- include "grainmesh.volumes" (prepend $secrets .top) | nindent 4 }}
    {{- with .claim }}
    - {name: backups, persistentVolumeClaim: {claimName: {{ quote . }}}}
    {{- end }}
{{- end -}}

{{/* Takes the values of some storage. */}}
{{- define "grainmesh.claim" -}}
accessModes: [ReadWriteOnce]
resources: {requests: {storage: {{ quote .size }}}}
{{- with .className }}
storageClassName: {{ quote . }}
{{- end }}
{{- end -}}
