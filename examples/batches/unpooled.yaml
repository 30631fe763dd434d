# Two pods, servers-0 and servers-1, made for this batch alone. The second has a label more.
apiVersion: sandbox.opensandbox.io/v1alpha1
kind: BatchSandbox
metadata:
  name: servers
spec:
  replicas: 2
  template:
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: sandbar/base
          imagePullPolicy: IfNotPresent
          command: [python3, -m, http.server, "8000"]
  shardPatches:
    - {}
    - metadata: {labels: {role: canary}}
