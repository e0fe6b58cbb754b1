# The groups of cluster.yaml. Between them they have every key of the node-group file.
gpuLabel: accelerator
nodeGroups:
- name: general
  nodeSelector: {pool: general}
  minSize: 1
  maxSize: 5
  targetSize: 2
  pricePerHour: 0.2
  template:
    allocatable: {cpu: 4, memory: 16Gi, pods: 110}
    capacity: {cpu: 4, memory: 17Gi, pods: 110}
- name: gpu
  maxSize: 2
  pricePerHour: 1.2
  template:
    allocatable: {cpu: 8, memory: 32Gi, pods: 110, nvidia.com/gpu: 1}
    labels: {accelerator: a10}
    taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
- name: batch
  nodeSelector: {pool: batch}
  maxSize: 20
  template:
    allocatable: {cpu: 2, memory: 8Gi, pods: 110}
