# The settings under which the programs run on cluster.yaml. The batch group brings out the metrics of the
# utilisation policy and of a dry run.
scan-interval: 1s
scale-down-unneeded-time: 4s
scale-down-delay-after-add: 1s
node-delete-delay-after-taint: 1s
escalator-config: examples/batch/escalator.yaml
node-groups:
  batch: {dry-run: true}
