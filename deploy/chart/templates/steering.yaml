{{- if include "plimsoll.steering" . }}
{{- $account := printf "%s-agent" (include "plimsoll.name" .) }}
{{- $name := printf "%s-steering-%s" (include "plimsoll.name" .) .Release.Namespace }}
{{- /* RBAC cannot limit a patch to a field, so this policy does. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "plimsoll.labels" (list . "agent") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [pods]}
  matchConditions:
  - name: the-agent
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  variables:
  - name: before
    expression: dyn(oldObject.spec.?tolerations.orValue([]))
  - name: after
    expression: dyn(object.spec.?tolerations.orValue([]))
  - name: specs
    expression: "[dyn(oldObject.spec), dyn(object.spec)]"
  - name: metadata
    expression: "[dyn(oldObject.metadata), dyn(object.metadata)]"
  validations:
  - reason: Forbidden
    message: Plimsoll's agent may not change a pod that has a node
    expression: oldObject.spec.?nodeName.orValue('') == ''
  - reason: Forbidden
    message: Plimsoll's agent may not change a pod that has opted out of steering
    expression: oldObject.metadata.?annotations[?'plimsoll.dev/steer'].orValue('') != 'false'
  {{- /* The API server itself sets the two fields of the metadata that may differ. */}}
  - reason: Forbidden
    message: Plimsoll's agent may change nothing in a pod but its tolerations
    expression: >-
      variables.specs.all(a, variables.specs.all(b, a.all(field,
        field == 'tolerations' || field in b && a[field] == b[field]))) &&
      variables.metadata.all(a, variables.metadata.all(b, a.all(field,
        field in ['generation', 'managedFields'] || field in b && a[field] == b[field])))
  - reason: Forbidden
    message: Plimsoll's agent may only add the toleration of one hold to a pod
    expression: >-
      size(variables.after) == size(variables.before) + 1 &&
      [variables.after[size(variables.before)]].all(added,
        variables.after == variables.before + [added] &&
        added.?key.orValue('') == 'plimsoll.dev/held' && added.?operator.orValue('') == 'Equal' &&
        added.?effect.orValue('') == 'NoSchedule' && added.?value.orValue('').matches('^[0-9a-z]{1,13}$'))
  - reason: Forbidden
    message: Plimsoll's agent may steer a pod eight times at most
    expression: >-
      size(variables.after.filter(t, t.?key.orValue('') == 'plimsoll.dev/held' && t.?operator.orValue('') == 'Equal')) <= 8
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "plimsoll.labels" (list . "agent") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]

{{- include "plimsoll.grant" (dict "root" . "component" "agent" "name" "agent-steer" "rules" `
- {apiGroups: [""], resources: [pods], verbs: [patch]}`) }}
{{- end }}
