# A template named "web", kept warm: Sandbox.create("web") takes one of these three.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata:
  name: web
spec:
  replicas: 3
  runtimes:
    - name: agent-runtime
  template:
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: sandbox
          image: sandbar/base
          command: [python3, -m, http.server, "8000"]
          workingDir: /home/user
          readinessProbe:
            tcpSocket: {port: 8000}
            periodSeconds: 1
          resources:
            limits: {cpu: "1", memory: 512Mi, ephemeral-storage: 1Gi}
