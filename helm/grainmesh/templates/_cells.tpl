{{/* How many cells to run. One past `cells` stays until a resize has emptied it. */}}
{{- define "grainmesh.cellsToRun" -}}
{{- $name := include "grainmesh.name" . }}{{ $count := int .Values.cells -}}
{{- $resize := lookup "batch/v1" "Job" .Release.Namespace (printf "%s-resize-%d" $name (sub .Release.Revision 1)) -}}
{{- $emptyFrom := 1024 -}}
{{- if dig "status" "succeeded" 0 $resize -}}
{{- $emptyFrom = int (index $resize.metadata.annotations "grainmesh/cells") -}}
{{- end -}}
{{- range (lookup "apps/v1" "StatefulSet" .Release.Namespace "").items -}}
{{- if regexMatch (printf "^%s-cell-[0-9]+$" $name) .metadata.name -}}
{{- $cell := .metadata.name | splitList "-" | last | int -}}
{{- if lt $cell $emptyFrom }}{{ $count = max $count (add1 $cell) }}{{ end -}}
{{- $had := int (index .metadata.annotations "grainmesh/replicas") -}}
{{- if gt $had (int $.Values.replicas) -}}
{{- fail (printf "replicas cannot go from %d to %d, since the others would still count toward the quorum; restore a backup into a smaller release instead" $had (int $.Values.replicas)) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- $count -}}
{{- end -}}

{{/* Takes (list $ cell). */}}
{{- define "grainmesh.cellLabels" -}}
{{ include "grainmesh.component" (list (first .) "node") }}
grainmesh/cell: {{ last . | quote }}
{{- end -}}

{{/* Keeps a pod off the hosts of that cell's replicas. Takes (list $ cell). */}}
{{- define "grainmesh.awayFromCell" -}}
topologyKey: kubernetes.io/hostname
labelSelector:
  matchLabels: {{- include "grainmesh.cellLabels" . | nindent 4 }}
{{- end -}}
