# The node group of the examples in this folder.
nodeGroups:
- name: batch
  minSize: 0
  maxSize: 20
  pricePerHour: 0.5
  template:
    allocatable: {cpu: 10, memory: 64Gi, pods: 110}
    labels: {pool: batch}
