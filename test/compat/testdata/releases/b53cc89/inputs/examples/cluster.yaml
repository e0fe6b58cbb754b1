# A small cluster, as `kubectl get -o yaml` would print it with the other fields left out.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  template:
    spec:
      tolerations: [{operator: Exists}]
      containers:
      - {name: logs, resources: {requests: {cpu: 200m, memory: 256Mi}}}
---
apiVersion: v1
kind: Node
metadata:
  name: general-1
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {plimsoll.dev/node-group: general, kubernetes.io/hostname: general-1}
spec: {providerID: "kwok://general-1"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
apiVersion: v1
kind: Node
metadata:
  name: general-2
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {plimsoll.dev/node-group: general, kubernetes.io/hostname: general-2}
spec: {providerID: "kwok://general-2"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
apiVersion: v1
kind: Node
metadata:
  name: general-3
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {plimsoll.dev/node-group: general, kubernetes.io/hostname: general-3}
spec: {providerID: "kwok://general-3"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: logs-1
  namespace: kube-system
  ownerReferences: [{kind: DaemonSet, name: logs, controller: true}]
spec:
  nodeName: general-1
  containers:
  - {name: main, resources: {requests: {cpu: 200m, memory: 256Mi}}}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: logs-2
  namespace: kube-system
  ownerReferences: [{kind: DaemonSet, name: logs, controller: true}]
spec:
  nodeName: general-2
  containers:
  - {name: main, resources: {requests: {cpu: 200m, memory: 256Mi}}}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: logs-3
  namespace: kube-system
  ownerReferences: [{kind: DaemonSet, name: logs, controller: true}]
spec:
  nodeName: general-3
  containers:
  - {name: main, resources: {requests: {cpu: 200m, memory: 256Mi}}}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-0
  namespace: default
  ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]
spec:
  nodeName: general-1
  containers:
  - {name: main, resources: {requests: {cpu: 2500m, memory: 4Gi}}}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: cache-0
  namespace: default
  ownerReferences: [{kind: ReplicaSet, name: cache, controller: true}]
spec:
  nodeName: general-2
  containers:
  - {name: main, resources: {requests: {cpu: 500m, memory: 1Gi}}}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: debug
  namespace: default
spec:
  nodeName: general-3
  containers:
  - {name: main, resources: {requests: {cpu: 500m, memory: 1Gi}}}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: report-0
  namespace: default
  ownerReferences: [{kind: Job, name: report, controller: true}]
spec:
  containers:
  - {name: main, resources: {requests: {cpu: 3500m, memory: 8Gi}}}
status:
  phase: Pending
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
---
apiVersion: v1
kind: Pod
metadata:
  name: report-1
  namespace: default
  ownerReferences: [{kind: Job, name: report, controller: true}]
spec:
  containers:
  - {name: main, resources: {requests: {cpu: 3500m, memory: 8Gi}}}
status:
  phase: Pending
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
---
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  namespace: default
  ownerReferences: [{kind: Job, name: train, controller: true}]
spec:
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers:
  - {name: main, resources: {requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}}}
status:
  phase: Pending
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
---
apiVersion: v1
kind: Pod
metadata:
  name: import-0
  namespace: default
  ownerReferences: [{kind: Job, name: import, controller: true}]
spec:
  containers:
  - {name: main, resources: {requests: {cpu: "16", memory: 8Gi}}}
status:
  phase: Pending
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
