# YuniKorn's queues.yaml, for --yunikorn-queues.
partitions:
- name: default
  queues:
  - name: root
    submitacl: "*"
    queues:
    - name: data
      resources:
        max: {vcore: 30, memory: 200Gi}
      queues:
      - name: etl
        resources:
          max: {vcore: 20}
      - name: training
