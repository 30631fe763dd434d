# This folder is the one source of every kind's schema. Its files are read as one document, this one
# first, and schema.cc expands the notation to OpenAPI v3.
#
#   name!: TYPE        a required field
#   [TYPE]             an array
#   {"*": TYPE}        a map
#   TYPE=JSON          with a default
#   A|B                one of these strings
#   $: {...}           OpenAPI keywords as they are, alone or beside a mapping's fields
#
# TYPE is string, integer, boolean, time, duration, quantity, int-or-string, object (of any fields),
# any, or a mapping of fields. A column is "NAME PATH [date|wide]". A kind may have `scale` (the
# subresource, as in a CRD) and `older`: other served versions, each with its own `version`, `fields`,
# `columns` and `scale`.
shared:
  - &strings {"*": string}
  - &metadata
    name: string
    generateName: string
    namespace: string
    uid: string
    selfLink: string
    resourceVersion: string
    generation: integer
    creationTimestamp: time
    deletionTimestamp: time
    deletionGracePeriodSeconds: integer
    labels: *strings
    annotations: *strings
    finalizers: [string]
    managedFields: [object]
    ownerReferences:
      - {apiVersion!: string, kind!: string, name!: string, uid!: string,
         controller: boolean, blockOwnerDeletion: boolean}
  - &resources
    {limits: {"*": quantity}, requests: {"*": quantity}, claims: [{name: string, request: string}]}
  - &action
    exec: {command: [string]}
    httpGet:
      {path: string, port!: int-or-string, host: string, scheme: HTTP|HTTPS,
       httpHeaders: [{name!: string, value!: string}]}
    tcpSocket: {port!: int-or-string, host: string}
  - &probe
    <<: *action
    grpc: {port: integer, service: string}
    initialDelaySeconds: integer
    timeoutSeconds: integer
    periodSeconds: integer
    successThreshold: integer
    failureThreshold: integer
    terminationGracePeriodSeconds: integer
  - &hook {<<: *action, sleep: {seconds!: integer}}
  - &keyRef {name: string, key!: string, optional: boolean}
  - &sourceRef {name: string, optional: boolean}
  - &fieldRef {apiVersion: string, fieldPath!: string}
  - &resourceRef {containerName: string, resource: string, divisor: quantity}
  - &security
    runAsUser: integer
    runAsGroup: integer
    runAsNonRoot: boolean
    seccompProfile: &profile {type: string, localhostProfile: string}
    appArmorProfile: *profile
    seLinuxOptions: {user: string, role: string, type: string, level: string}
    windowsOptions: object
  - &container
    name!: string
    image!: string
    imagePullPolicy: Always|IfNotPresent|Never
    command: [string]
    args: [string]
    workingDir: string
    ports: [{name: string, containerPort!: integer, hostPort: integer, hostIP: string, protocol: string}]
    env:
      - name!: string
        value: string
        valueFrom:
          fieldRef: *fieldRef
          resourceFieldRef: *resourceRef
          fileKeyRef: {volumeName: string, path: string, key: string, optional: boolean}
          configMapKeyRef: *keyRef
          secretKeyRef: *keyRef
    envFrom: [{prefix: string, configMapRef: *sourceRef, secretRef: *sourceRef}]
    resources: *resources
    resizePolicy: [{resourceName: string, restartPolicy: string}]
    restartPolicy: string
    restartPolicyRules: [{action: string, exitCodes: {operator: string, values: [integer]}}]
    volumeMounts:
      - {name!: string, mountPath!: string, readOnly: boolean, recursiveReadOnly: string,
         subPath: string, subPathExpr: string, mountPropagation: string}
    volumeDevices: [{name: string, devicePath: string}]
    livenessProbe: *probe
    readinessProbe: *probe
    startupProbe: *probe
    lifecycle: {postStart: *hook, preStop: *hook, stopSignal: string}
    terminationMessagePath: string
    terminationMessagePolicy: string
    securityContext:
      <<: *security
      capabilities: {add: [string], drop: [string]}
      privileged: boolean
      readOnlyRootFilesystem: boolean
      allowPrivilegeEscalation: boolean
      procMount: string
    stdin: boolean
    stdinOnce: boolean
    tty: boolean
  - &conditions
    - {type!: string, status!: True|False|Unknown, reason!: string, message!: string,
       lastTransitionTime!: time, observedGeneration: integer}
  - &selector
    matchLabels: *strings
    matchExpressions: &requirements [{key!: string, operator!: string, values: [string]}]
  - &runtimes [{name!: string}]
  - &blueprint
    template: any
    volumeClaimTemplates: any
    persistentContents: [ip|memory|filesystem]
    runtimes: *runtimes
    pauseStrategy: {type: Stop|Hibernate, hibernateStrategy: {type: string}}
  - &pauseRecord
    stage: string
    level: string
    checkpointId: string
    since: time
    restarts: integer
    memoryLost: boolean
    failure: {code: integer, message: string, generation: integer}
    spec: any
  - &templateRef {name!: string, apiVersion: string, kind: string}
  - &upgradeHook {exec: {command: [string]}, timeoutSeconds: integer=60}
  - &age Age .metadata.creationTimestamp date

metadata: *metadata

