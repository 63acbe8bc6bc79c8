{{- $backup := .Values.backup }}
{{- if $backup.enabled }}
{{- $claim := $backup.existingClaim | default (printf "%s-backups" (include "grainmesh.name" .)) }}
{{- $args := list "backup" "/backups/scheduled" (printf "--keep=%d" (int $backup.keep)) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "grainmesh.metadata" (list . "-backup") | nindent 2 }}
spec:
  schedule: {{ quote $backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        {{- include "grainmesh.jobPod" (dict "top" . "component" "backup" "args" $args "claim" $claim) | nindent 8 }}
{{- if not $backup.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "grainmesh.metadata" (list . "-backups") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec: {{- include "grainmesh.claim" $backup.storage | nindent 2 }}
{{- end }}
{{- end }}
