{{- $name := include "grainmesh.name" . }}
{{- $scope := printf "namespace=\"%s\",service=~\"%s-(nodes|routers)\"" .Release.Namespace $name }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor }}
{{- /* Pods are scraped by IP address, so each kind is told the name and CA to check. */}}
{{- $secrets := dict "node" (include "grainmesh.clusterSecret" .) "router" (include "grainmesh.tlsSecret" .) }}
{{- range $kind, $host := dict "node" (include "grainmesh.nodesHost" .) "router" (include "grainmesh.routerHost" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "grainmesh.metadata" (list $ (printf "-%ss" $kind)) | nindent 2 }}
    {{- range $key, $value := $monitoring.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "grainmesh.selector" $ | nindent 6 }}
      grainmesh/scraped: {{ $kind }}
  endpoints:
    - port: http
      scheme: https
      tlsConfig:
        serverName: {{ $host }}
        ca: {secret: {name: {{ get $secrets $kind | quote }}, key: ca.crt}}
{{- end }}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "grainmesh.metadata" (list . "") | nindent 2 }}
    {{- range $key, $value := $monitoring.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "RELEASE" $scope | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
{{- $dashboard := .Files.Get "files/dashboard.yaml" | replace "RELEASE" $scope | fromYaml }}
{{- $_ := set $dashboard "title" (printf "Grainmesh %s/%s" .Release.Namespace .Release.Name) }}
{{- $_ := set $dashboard "uid" (sha256sum $scope | trunc 16) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "grainmesh.metadata" (list . "-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  {{ $name }}.json: {{ toJson $dashboard | quote }}
{{- end }}
