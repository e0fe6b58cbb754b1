gpuLabel: accelerator
nodeGroups:
- name: general
  minSize: 0
  maxSize: 50
  pricePerHour: 0.17
  template:
    allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
- name: gpu
  minSize: 0
  maxSize: 10
  pricePerHour: 2.40
  template:
    allocatable: {cpu: "8", memory: 64Gi, pods: "110", nvidia.com/gpu: "2"}
    labels: {accelerator: a10}
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
- name: highmem
  minSize: 0
  maxSize: 10
  pricePerHour: 0.50
  template:
    allocatable: {cpu: "4", memory: 64Gi, pods: "110"}
