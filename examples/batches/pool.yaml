# Keeps 2 to 10 pods idle, and never has fewer than 5 or more than 20. Each has the agent, which runs
# tasks.
apiVersion: sandbox.opensandbox.io/v1alpha1
kind: Pool
metadata:
  name: workers
spec:
  capacitySpec: {bufferMin: 2, bufferMax: 10, poolMin: 5, poolMax: 20}
  template:
    metadata:
      annotations:
        sandbar.dev/agent: main
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: sandbar/base
          imagePullPolicy: IfNotPresent
          command: [sleep, infinity]
