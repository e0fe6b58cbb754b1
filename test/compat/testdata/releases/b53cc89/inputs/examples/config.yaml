# Each key is a flag of `plimsoll plan` and `plimsoll server`.
max-nodes-total: 30
gpu-total: ["a10:0:2"]
scale-down-unneeded-time: 5m

node-groups:
  gpu:
    scale-down-unneeded-time: 2m
