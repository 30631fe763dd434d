# The template that E2B's SDKs ask for by default, and a warm pool of it.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: base, namespace: default, labels: {sandbar.dev/public: "true"}}
spec:
  runtimes: [{name: agent-runtime}]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers:
        - name: sandbox
          image: sandbar/base
          imagePullPolicy: IfNotPresent
          # A main process that stays, and reaps orphans. The agent starts beside it.
          command: [bash, -c, "tail -f /dev/null & wait"]
          resources:
            requests: {cpu: 5m, memory: 32Mi, ephemeral-storage: 16Mi}
            limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 10Gi}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: base, namespace: default, labels: {sandbar.dev/public: "true"}}
spec:
  replicas: 4
  templateRef: {name: base}
