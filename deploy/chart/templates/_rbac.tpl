{{/*
A role and its binding to a component's service account. Takes a dict of root, component, name,
rules, any annotations and, for a Role, namespace. What lies outside the release's namespace has that
namespace in its name, so that two releases do not collide.
*/}}
{{- define "plimsoll.grant" }}
{{- $ := .root }}
{{- $prefix := include "plimsoll.name" $ }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $name := printf "%s-%s" $prefix .name }}
{{- if ne (get . "namespace") $.Release.Namespace }}
{{- $name = printf "%s-%s" $name $.Release.Namespace }}
{{- end }}
{{- $metadata := dict "name" $name "labels" (include "plimsoll.labels" (list $ .component) | fromYaml) | merge (pick . "namespace" "annotations") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
{{- .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $prefix }}-{{ .component }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
