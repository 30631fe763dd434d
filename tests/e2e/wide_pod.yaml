# Reaches into the parts of a pod that the examples leave out.
apiVersion: v1
kind: Pod
metadata: {name: wide}
spec:
  containers:
    - name: main
      image: sandbar/base
      resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
      securityContext:
        seccompProfile: {type: RuntimeDefault}
  volumes:
    - name: a
      emptyDir: {medium: Memory, sizeLimit: 1Mi}
    - name: b
      configMap:
        name: b
        defaultMode: 0644
        items: [{key: b, path: b}]
    - name: c
      secret: {secretName: c, optional: true}
    - name: d
      persistentVolumeClaim: {claimName: d, readOnly: true}
    - name: e
      projected:
        sources:
          - downwardAPI:
              items: [{path: e, fieldRef: {fieldPath: metadata.name}}]
  dnsConfig:
    options: [{name: ndots, value: "1"}]
  tolerations:
    - {key: a, operator: Exists, effect: NoSchedule}
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: a, operator: In, values: [b]}]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 1
          podAffinityTerm:
            topologyKey: a
            labelSelector: {matchLabels: {a: b}}
