# Three pods of 10 CPUs in one queue, and the placeholders of a younger gang of 15 CPUs in its sibling.
apiVersion: v1
kind: Pod
metadata: {name: etl-0, creationTimestamp: '2026-01-01T23:00:00Z', labels: {applicationId: etl, yunikorn.apache.org/queue: root.data.etl}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: etl, uid: etl, controller: true}]}
spec: {nodeSelector: {pool: batch}, schedulerName: yunikorn, containers: [{name: main, resources: {requests: {cpu: '10', memory: 1Gi}}}]}
status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: etl-1, creationTimestamp: '2026-01-01T23:00:00Z', labels: {applicationId: etl, yunikorn.apache.org/queue: root.data.etl}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: etl, uid: etl, controller: true}]}
spec: {nodeSelector: {pool: batch}, schedulerName: yunikorn, containers: [{name: main, resources: {requests: {cpu: '10', memory: 1Gi}}}]}
status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: etl-2, creationTimestamp: '2026-01-01T23:00:00Z', labels: {applicationId: etl, yunikorn.apache.org/queue: root.data.etl}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: etl, uid: etl, controller: true}]}
spec: {nodeSelector: {pool: batch}, schedulerName: yunikorn, containers: [{name: main, resources: {requests: {cpu: '10', memory: 1Gi}}}]}
status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: tg-train-0, creationTimestamp: '2026-01-01T23:59:00Z', labels: {applicationId: train, yunikorn.apache.org/queue: root.data.training}, annotations: {yunikorn.apache.org/task-group-name: workers, yunikorn.apache.org/task-groups: '[{"name": "workers", "minMember": 3, "minResource": {"cpu": "5", "memory": "1Gi"}}]', internal.yunikorn.apache.org/placeholder: 'true'}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: tg-train, uid: tg-train, controller: true}]}
spec: {nodeSelector: {pool: batch}, schedulerName: yunikorn, containers: [{name: main, resources: {requests: {cpu: '5', memory: 1Gi}}}]}
status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: tg-train-1, creationTimestamp: '2026-01-01T23:59:00Z', labels: {applicationId: train, yunikorn.apache.org/queue: root.data.training}, annotations: {yunikorn.apache.org/task-group-name: workers, yunikorn.apache.org/task-groups: '[{"name": "workers", "minMember": 3, "minResource": {"cpu": "5", "memory": "1Gi"}}]', internal.yunikorn.apache.org/placeholder: 'true'}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: tg-train, uid: tg-train, controller: true}]}
spec: {nodeSelector: {pool: batch}, schedulerName: yunikorn, containers: [{name: main, resources: {requests: {cpu: '5', memory: 1Gi}}}]}
status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: tg-train-2, creationTimestamp: '2026-01-01T23:59:00Z', labels: {applicationId: train, yunikorn.apache.org/queue: root.data.training}, annotations: {yunikorn.apache.org/task-group-name: workers, yunikorn.apache.org/task-groups: '[{"name": "workers", "minMember": 3, "minResource": {"cpu": "5", "memory": "1Gi"}}]', internal.yunikorn.apache.org/placeholder: 'true'}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: tg-train, uid: tg-train, controller: true}]}
spec: {nodeSelector: {pool: batch}, schedulerName: yunikorn, containers: [{name: main, resources: {requests: {cpu: '5', memory: 1Gi}}}]}
status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
