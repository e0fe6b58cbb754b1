# Escalator's node_groups file, for --escalator-config.
node_groups:
- name: batch
  label_key: pool
  label_value: batch
  cloud_provider_group_name: batch
  min_nodes: 1
  max_nodes: 20
  scale_up_threshold_percent: 70
  taint_upper_capacity_threshold_percent: 40
  taint_lower_capacity_threshold_percent: 10
  slow_node_removal_rate: 2
  fast_node_removal_rate: 5
  scale_up_cool_down_period: 2m
  soft_delete_grace_period: 10m
  hard_delete_grace_period: 2h
