# One object of each kind that the agent watches. The pod train gets a new node, huge gets none, and general-2 is
# drained and deleted.
apiVersion: v1
kind: Node
metadata: {name: general-1, labels: {pool: general}}
spec: {providerID: "kwok://general-1"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  capacity: {cpu: "4", memory: 17Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata: {name: general-2, labels: {pool: general}}
spec: {providerID: "kwok://general-2"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  capacity: {cpu: "4", memory: 17Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: default
  ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]
spec:
  nodeName: general-1
  containers: [{name: main, resources: {requests: {cpu: "3", memory: 1Gi}}}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: cache
  namespace: default
  labels: {app: cache}
  ownerReferences: [{kind: ReplicaSet, name: cache, controller: true}]
spec:
  nodeName: general-2
  containers: [{name: main, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: train, namespace: default}
spec:
  nodeSelector: {accelerator: a10}
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers: [{name: main, resources: {requests: {cpu: "6", nvidia.com/gpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: huge, namespace: default}
spec:
  containers: [{name: main, resources: {requests: {cpu: "64"}}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: default, labels: {team: shop}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  template:
    spec:
      nodeSelector: {pool: other}
      containers: [{name: main, resources: {requests: {cpu: 100m}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cache, namespace: default}
spec: {minAvailable: 0, selector: {matchLabels: {app: cache}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disk}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: general-1}
spec: {drivers: [{name: disk.example.com, allocatable: {count: 8}}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data}
spec:
  storageClassName: disk
  capacity: {storage: 1Gi}
  csi: {driver: disk.example.com, volumeHandle: data}
  claimRef: {namespace: default, name: data}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: default, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
spec: {storageClassName: disk, volumeName: data, resources: {requests: {storage: 1Gi}}}
status: {phase: Bound}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-autoscaler-priority-expander, namespace: kube-system}
data: {priorities: "10: [general]"}
