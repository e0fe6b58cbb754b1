# For `plimsoll server --clusters`: two clusters that share one provider.
providers:
- name: aws
  address: 127.0.0.1:8090

clusters:
- name: prod
  providers:
  - name: aws
    groups: [prod-*, legacy-workers]
  settings:
    max-nodes-total: 500
- name: staging
  providers:
  - name: aws
    groups: [staging-*]
  settings:
    scale-down-unneeded-time: 2m
