# A sandbox whose `paused: true` saves it to a checkpoint, and gives up its pod.
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata:
  name: workbench
spec:
  pauseStrategy: {type: Hibernate}
  runtimes:
    - name: agent-runtime
  template:
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: sandbox
          image: sandbar/base
          imagePullPolicy: IfNotPresent
          command: [sleep, infinity]
