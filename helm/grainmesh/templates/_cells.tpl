{{/* The first cell that is known to have no slots. The Job of an upgrade that failed is never
deleted, and may hand out slots after a later one has finished. */}}
{{- define "grainmesh.emptyFrom" -}}
{{- $stem := printf "%s-resize-" (include "grainmesh.name" .) }}{{ $from := 1024 -}}
{{- $last := lookup "batch/v1" "Job" .Release.Namespace (print $stem (sub .Release.Revision 1)) -}}
{{- if dig "status" "succeeded" 0 $last -}}
{{- $from = int (index $last.metadata.annotations "grainmesh/cells") -}}
{{- range $job := (lookup "batch/v1" "Job" .Release.Namespace "").items -}}
{{- $mayHaveMoved := regexMatch (printf "^%s[0-9]+$" $stem) $job.metadata.name -}}
{{- range dig "status" "conditions" list $job -}}
{{- if and (has .type (list "Complete" "Failed")) (lt .lastTransitionTime $last.metadata.creationTimestamp) -}}
{{- $mayHaveMoved = false -}}
{{- end -}}
{{- end -}}
{{- if $mayHaveMoved }}{{ $from = max $from (index $job.metadata.annotations "grainmesh/cells") }}{{ end -}}
{{- end -}}
{{- end -}}
{{- $from -}}
{{- end -}}

{{/* How many cells to run. One past `cells` stays until a resize has emptied it. */}}
{{- define "grainmesh.cellsToRun" -}}
{{- $name := include "grainmesh.name" . }}{{ $count := int .Values.cells -}}
{{- $emptyFrom := int (include "grainmesh.emptyFrom" .) -}}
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
