# Three pending jobs of 6 CPUs.
apiVersion: v1
kind: Pod
metadata: {name: render-0, creationTimestamp: '2026-01-01T23:00:00Z', ownerReferences: [{apiVersion: batch/v1, kind: Job, name: render, uid: render, controller: true}]}
spec: {nodeSelector: {pool: batch}, containers: [{name: main, resources: {requests: {cpu: '6', memory: 1Gi}}}]}
status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: render-1, creationTimestamp: '2026-01-01T23:00:00Z', ownerReferences: [{apiVersion: batch/v1, kind: Job, name: render, uid: render, controller: true}]}
spec: {nodeSelector: {pool: batch}, containers: [{name: main, resources: {requests: {cpu: '6', memory: 1Gi}}}]}
status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: render-2, creationTimestamp: '2026-01-01T23:00:00Z', ownerReferences: [{apiVersion: batch/v1, kind: Job, name: render, uid: render, controller: true}]}
spec: {nodeSelector: {pool: batch}, containers: [{name: main, resources: {requests: {cpu: '6', memory: 1Gi}}}]}
status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
