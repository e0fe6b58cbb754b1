# Node groups for trace.csv. The prices are made up.
gpuLabel: accelerator
nodeGroups:
- name: general
  minSize: 2
  maxSize: 100
  pricePerHour: 0.34
  template:
    allocatable: {cpu: "8", memory: 16Gi, pods: "110"}
- name: highmem
  minSize: 0
  maxSize: 40
  pricePerHour: 1.00
  template:
    allocatable: {cpu: "16", memory: 128Gi, pods: "110"}
- name: gpu
  minSize: 0
  maxSize: 10
  pricePerHour: 3.90
  template:
    allocatable: {cpu: "32", memory: 128Gi, pods: "110", nvidia.com/gpu: "4"}
    labels: {accelerator: a10}
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
