{{- /* The agent loses its rights as it is told to stop, so it may leave nodes held. */}}
{{- if include "plimsoll.steering" . }}
{{- $this := list . "uninstall" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plimsoll.metadata" $this | nindent 2 }}
  annotations: {{ toJson $hook }}

{{- include "plimsoll.grant" (dict "root" . "component" "uninstall" "name" "uninstall" "annotations" $hook "rules" `
- {apiGroups: [""], resources: [nodes], verbs: [list, get, patch]}`) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "plimsoll.metadata" $this | nindent 2 }}
  annotations: {{ toJson (merge (dict "helm.sh/hook-weight" "1") $hook) }}
spec:
  activeDeadlineSeconds: 120
  template:
    metadata:
      labels:
        {{- include "plimsoll.labels" $this | nindent 8 }}
    spec:
      restartPolicy: OnFailure
      {{- include "plimsoll.pod" (list . "agent" "uninstall") | nindent 6 }}
      containers:
      - name: uninstall
        image: {{ include "plimsoll.image" . | quote }}
        command: [plimsoll, lift-holds]
        {{- include "plimsoll.confined" . | nindent 8 }}
        resources:
          requests: {cpu: 10m, memory: 100Mi}
{{- end }}
