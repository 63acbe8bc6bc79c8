{{/* Short enough for "-cell-1023" within the 52 characters of a StatefulSet's name. */}}
{{- define "grainmesh.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (contains "grainmesh" $name) }}{{ $name = printf "%s-grainmesh" $name }}{{ end -}}
{{- if gt (len $name) 40 -}}
{{- $name = printf "%s-%s" (trunc 33 $name) (sha256sum .Release.Name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "grainmesh.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{/* One headless Service names the pods of all cells, so one certificate fits cells to come. */}}
{{- define "grainmesh.nodesHost" -}}
{{ include "grainmesh.name" . }}-nodes.{{ include "grainmesh.domain" . }}
{{- end -}}

{{- define "grainmesh.routerHost" -}}
{{ include "grainmesh.name" . }}.{{ include "grainmesh.domain" . }}
{{- end -}}

{{/* A cell's replicas as NAME=HOST:PORT,… Takes (list $ cell). */}}
{{- define "grainmesh.replicas" -}}
{{- $top := first . }}{{ $entries := list -}}
{{- range $replica := until (int $top.Values.replicas) -}}
{{- $pod := printf "%s-cell-%d-%d" (include "grainmesh.name" $top) (int (last $)) $replica -}}
{{- $entries = append $entries (printf "%s=%s.%s:7500" $pod $pod (include "grainmesh.nodesHost" $top)) -}}
{{- end -}}
{{- join "," $entries -}}
{{- end -}}

{{/* Where to find the catalog: cell 0's nodes or, while those are away, any other. */}}
{{- define "grainmesh.seeds" -}}
{{ regexReplaceAll "[^,]*=" (include "grainmesh.replicas" (list . 0)) "" }},{{ include "grainmesh.nodesHost" . }}:7500
{{- end -}}

{{- define "grainmesh.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "grainmesh.name" .)) }}
{{- end -}}

{{- define "grainmesh.clusterSecret" -}}
{{ .Values.tls.existingClusterSecret | default (printf "%s-cluster-tls" (include "grainmesh.name" .)) }}
{{- end -}}

{{- define "grainmesh.tokenSecret" -}}
{{ .Values.adminToken.existingSecret | default (printf "%s-admin-token" (include "grainmesh.name" .)) }}
{{- end -}}

{{- define "grainmesh.backupClaim" -}}
{{ .Values.backup.existingClaim | default (printf "%s-backups" (include "grainmesh.name" .)) }}
{{- end -}}

{{/* The names in the certificate that clients see, as JSON. localhost is for port-forward. */}}
{{- define "grainmesh.publicNames" -}}
{{- $names := list (include "grainmesh.routerHost" .) -}}
{{- range $service := list (include "grainmesh.name" .) (printf "%s-routers" (include "grainmesh.name" .)) -}}
{{- range $suffix := list "" (printf ".%s" $.Release.Namespace) (printf ".%s.svc" $.Release.Namespace) (printf ".%s" (include "grainmesh.domain" $)) -}}
{{- $names = append $names (print $service $suffix) -}}
{{- end -}}
{{- end -}}
{{- $names = append $names "localhost" }}{{ $addresses := list "127.0.0.1" -}}
{{- range .Values.tls.names -}}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end -}}
{{- end -}}
{{- dict "dnsNames" (uniq $names) "ipAddresses" (uniq $addresses) | toJson -}}
{{- end -}}

{{/* The names in the cluster's certificate. localhost is for commands run in a pod. */}}
{{- define "grainmesh.clusterNames" -}}
{{- $nodes := include "grainmesh.nodesHost" . -}}
{{- dict "dnsNames" (list $nodes (printf "*.%s" $nodes) "localhost") "ipAddresses" (list "127.0.0.1") | toJson -}}
{{- end -}}

{{- define "grainmesh.selector" -}}
app.kubernetes.io/name: grainmesh
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes (list $ component). It has no version, so that a chart upgrade alone restarts no pod. */}}
{{- define "grainmesh.component" -}}
{{ include "grainmesh.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes (list $ suffix), and gives the name and labels of an object. */}}
{{- define "grainmesh.metadata" -}}
{{- $top := first . -}}
name: {{ include "grainmesh.name" $top }}{{ last . }}
namespace: {{ $top.Release.Namespace | quote }}
labels:
  {{- include "grainmesh.selector" $top | nindent 2 }}
  app.kubernetes.io/version: {{ $top.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $top.Release.Service }}
{{- end -}}
