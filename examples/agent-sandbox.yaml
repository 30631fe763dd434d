# A long-lived sandbox. It sleeps after ten idle minutes, keeps /work, and wakes on the next request.
apiVersion: agents.x-k8s.io/v1beta1
kind: Sandbox
metadata:
  name: notebook
  annotations:
    sandbar.dev/agent: main
    sandbar.dev/suspend-after-idle: 10m
spec:
  podTemplate:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: sandbar/base
          imagePullPolicy: IfNotPresent
          command: [sleep, infinity]
          workingDir: /work
          volumeMounts: [{name: work, mountPath: /work}]
  volumeClaimTemplates:
    - metadata: {name: work}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
