{{- /* Each has a CA of its own, so that the one which clients see can never pass as the cluster's. */}}
{{- $tls := .Values.tls }}
{{- $wanted := dict }}
{{- if not $tls.existingSecret }}
{{- $_ := set $wanted "-tls" (include "grainmesh.publicNames" .) }}
{{- end }}
{{- if not $tls.existingClusterSecret }}
{{- $_ := set $wanted "-cluster-tls" (include "grainmesh.clusterNames" .) }}
{{- end }}
{{- range $suffix, $names := $wanted }}
{{- $template := ternary "grainmesh.managedCertificate" "grainmesh.ownCertificate" $tls.certManager.enabled }}
{{ include $template (dict "top" $ "suffix" $suffix "names" (fromJson $names)) }}
{{- end }}
