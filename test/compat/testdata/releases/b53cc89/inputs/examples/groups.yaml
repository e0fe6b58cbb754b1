# The node groups of cluster.yaml. A member has the label plimsoll.dev/node-group: NAME.
gpuLabel: accelerator
nodeGroups:
- name: general
  minSize: 1
  maxSize: 20
  pricePerHour: 0.2
  template:
    allocatable: {cpu: 4, memory: 16Gi, pods: 110}
- name: large
  minSize: 0
  maxSize: 10
  pricePerHour: 0.9
  template:
    allocatable: {cpu: 16, memory: 64Gi, pods: 110}
- name: gpu
  minSize: 0
  maxSize: 4
  pricePerHour: 1.2
  template:
    allocatable: {cpu: 8, memory: 32Gi, pods: 110, nvidia.com/gpu: 1}
    labels: {accelerator: a10}
    taints:
    - {key: nvidia.com/gpu, effect: NoSchedule}
