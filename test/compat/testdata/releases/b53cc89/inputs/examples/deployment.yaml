# A workload that is not in cluster.yaml yet, for `plimsoll plan --add`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 12
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
      - name: search
        image: search
        resources:
          requests: {cpu: 1700m, memory: 4Gi}
