# Four nodes of 10 CPUs. At 2026-01-02T00:00:00Z, n1 and n2 have been tainted for half an hour.
apiVersion: v1
kind: Node
metadata: {name: n1, creationTimestamp: '2026-01-01T00:01:00Z', labels: {pool: batch, plimsoll.dev/node-group: batch}}
spec: {providerID: 'kwok://n1', taints: [{key: atlassian.com/escalator, value: '1767310200', effect: NoSchedule}]}
status: {allocatable: {cpu: '10', memory: 64Gi, pods: '110'}, conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:01:00Z'}]}
---
apiVersion: v1
kind: Node
metadata: {name: n2, creationTimestamp: '2026-01-01T00:02:00Z', labels: {pool: batch, plimsoll.dev/node-group: batch}}
spec: {providerID: 'kwok://n2', taints: [{key: atlassian.com/escalator, value: '1767310200', effect: NoSchedule}]}
status: {allocatable: {cpu: '10', memory: 64Gi, pods: '110'}, conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:02:00Z'}]}
---
apiVersion: v1
kind: Pod
metadata: {name: report-0, creationTimestamp: '2026-01-01T23:00:00Z', ownerReferences: [{apiVersion: batch/v1, kind: Job, name: report, uid: report, controller: true}]}
spec: {nodeName: n2, nodeSelector: {pool: batch}, containers: [{name: main, resources: {requests: {cpu: '4', memory: 1Gi}}}]}
status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Node
metadata: {name: n3, creationTimestamp: '2026-01-01T00:03:00Z', labels: {pool: batch, plimsoll.dev/node-group: batch}}
spec: {providerID: 'kwok://n3'}
status: {allocatable: {cpu: '10', memory: 64Gi, pods: '110'}, conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:03:00Z'}]}
---
apiVersion: v1
kind: Pod
metadata: {name: index-0, creationTimestamp: '2026-01-01T23:00:00Z', ownerReferences: [{apiVersion: batch/v1, kind: Job, name: index, uid: index, controller: true}]}
spec: {nodeName: n3, nodeSelector: {pool: batch}, containers: [{name: main, resources: {requests: {cpu: '4', memory: 1Gi}}}]}
status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Node
metadata: {name: n4, creationTimestamp: '2026-01-01T00:04:00Z', labels: {pool: batch, plimsoll.dev/node-group: batch}}
spec: {providerID: 'kwok://n4'}
status: {allocatable: {cpu: '10', memory: 64Gi, pods: '110'}, conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:04:00Z'}]}
---
apiVersion: v1
kind: Pod
metadata: {name: backup-0, creationTimestamp: '2026-01-01T23:00:00Z', ownerReferences: [{apiVersion: batch/v1, kind: Job, name: backup, uid: backup, controller: true}]}
spec: {nodeName: n4, nodeSelector: {pool: batch}, containers: [{name: main, resources: {requests: {cpu: '4', memory: 1Gi}}}]}
status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
