{{- $backup := .Values.backup }}
{{- if $backup.enabled }}
{{- $claim := include "grainmesh.backupClaim" . }}
{{- range $kind, $schedule := dict "backup" $backup.schedule "tombstones" $backup.tombstonesSchedule }}
{{- $args := list "backup" "/backups/scheduled" (printf "--keep=%d" (int $backup.keep)) }}
{{- if eq $kind "tombstones" }}{{ $args = append $args "--tombstones-only" }}{{ end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "grainmesh.metadata" (list $ (print "-" $kind)) | nindent 2 }}
spec:
  schedule: {{ quote $schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        {{- include "grainmesh.jobPod" (dict "top" $ "component" "backup" "reaches" (list "ca") "args" $args "claim" $claim) | nindent 8 }}
{{- end }}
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
