{{- $cells := int .Values.cells }}
{{- $args := list "cluster" "resize" (printf "--cells=%d" $cells) }}
{{- $stopping := eq $cells (int (include "grainmesh.cellsToRun" .)) }}
{{- /* Many storage classes bind a claim only once a pod mounts it, and `--wait` waits for that. */}}
{{- $unbound := "" }}
{{- if and .Values.backup.enabled (not .Values.backup.existingClaim) }}
{{- $claim := include "grainmesh.backupClaim" . }}
{{- if ne "Bound" (dig "status" "phase" "" (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim)) }}
{{- $unbound = $claim }}
{{- end }}
{{- end }}
{{- /* It would wait for the stopped cell, and `--wait-for-jobs` would keep the recovery waiting. */}}
{{- if not .Values.recover.enabled }}
# Not a hook, since moving slots may take longer than Helm waits.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "grainmesh.metadata" (list . (printf "-resize-%d" (int .Release.Revision))) | nindent 2 }}
  annotations:
    grainmesh/cells: {{ quote $cells }}
spec:
  backoffLimit: 20
  template:
    {{- include "grainmesh.jobPod" (dict "top" . "component" "resize" "reaches" (list "cluster-tls") "args" (ternary (append $args "--remove") $args $stopping) "claim" $unbound) | nindent 4 }}
{{- end }}
---
# A rollback renders nothing anew, and would delete the cells that were added since.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "grainmesh.metadata" (list . "-before-rollback") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    {{- include "grainmesh.jobPod" (dict "top" . "component" "resize" "reaches" (list "cluster-tls") "args" (append $args "--at-most")) | nindent 4 }}
