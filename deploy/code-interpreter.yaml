# The template of E2B's code interpreter SDKs, and a warm pool of it.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: code-interpreter-v1, namespace: default, labels: {sandbar.dev/public: "true"}}
spec:
  runtimes: [{name: agent-runtime}]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers:
        - name: sandbox
          image: sandbar/code-interpreter
          imagePullPolicy: IfNotPresent
          # The port opens once the Python kernel is warm.
          startupProbe:
            httpGet: {path: /health, port: 49999}
            periodSeconds: 1
            failureThreshold: 120
          resources:
            requests: {cpu: 10m, memory: 128Mi, ephemeral-storage: 16Mi}
            limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 10Gi}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: code-interpreter-v1, namespace: default, labels: {sandbar.dev/public: "true"}}
spec:
  replicas: 2
  templateRef: {name: code-interpreter-v1}
