{{/* A CA and a certificate that last across upgrades. The certificate is issued again, by the same
CA, when it is missing, when its names change, and by any upgrade in its last four of five years. */}}
{{- define "grainmesh.ownCertificate" -}}
{{- $name := print (include "grainmesh.name" .top) .suffix -}}
{{- $oldCA := lookup "v1" "Secret" .top.Release.Namespace (print $name "-ca") -}}
{{- $old := lookup "v1" "Secret" .top.Release.Namespace $name -}}
{{- $ca := dict -}}
{{- if $oldCA -}}
{{- $ca = buildCustomCert (index $oldCA.data "tls.crt") (index $oldCA.data "tls.key") -}}
{{- else -}}
{{- $ca = genCA (print $name "-ca") 7300 -}}
{{- end -}}
{{- $madeFor := print (toJson .names) $ca.Cert | sha256sum -}}
{{- $issued := dig "metadata" "annotations" "grainmesh/issued" "0" $old | int64 -}}
{{- $data := $old.data -}}
{{- $aYear := 31536000 -}}
{{- if or (ne $madeFor (dig "metadata" "annotations" "grainmesh/made-for" "" $old)) (gt (sub (now | unixEpoch) $issued) $aYear) -}}
{{- $new := genSignedCert $name .names.ipAddresses .names.dnsNames 1825 $ca -}}
{{- $data = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" (b64enc $ca.Cert) -}}
{{- $issued = now | unixEpoch -}}
{{- end -}}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "grainmesh.metadata" (list .top (print .suffix "-ca")) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "grainmesh.metadata" (list .top .suffix) | nindent 2 }}
  annotations:
    grainmesh/made-for: {{ quote $madeFor }}
    grainmesh/issued: {{ quote $issued }}
data: {{ toJson $data }}
{{- end -}}

{{/* The cluster's certificate never comes from a shared issuer, whose other holders could then join. */}}
{{- define "grainmesh.managedCertificate" -}}
{{- $name := print (include "grainmesh.name" .top) .suffix -}}
{{- $public := eq .suffix "-tls" -}}
{{- $issuer := ternary .top.Values.tls.certManager.issuerRef dict $public -}}
{{- if not $issuer -}}
{{- $issuer = dict "name" (print $name "-ca") -}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "grainmesh.metadata" (list .top (print .suffix "-root")) | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "grainmesh.metadata" (list .top (print .suffix "-ca")) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 175200h
  # With a new key, certificates from before and after a renewal would not trust each other.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "grainmesh.metadata" (list .top (print .suffix "-ca")) | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{ end -}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "grainmesh.metadata" (list .top .suffix) | nindent 2 }}
spec:
  secretName: {{ $name }}
  dnsNames: {{ toJson .names.dnsNames }}
  ipAddresses: {{ toJson .names.ipAddresses }}
  usages: [digital signature, server auth{{ if not $public }}, client auth{{ end }}]
  privateKey: {algorithm: ECDSA, encoding: PKCS8, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end -}}
