# The one source of every kind's schema. schema.cc expands it to OpenAPI v3.
#
#   name!: TYPE        a required field
#   [TYPE]             an array
#   {"*": TYPE}        a map
#   TYPE=JSON          with a default
#   A|B                one of these strings
#
# TYPE is string, integer, boolean, time, duration, quantity, int-or-string, object (of any fields),
# any, or a mapping of fields. A column is "NAME PATH [date|wide]".
shared:
  - &strings {"*": string}
  - &metadata
    name: string
    generateName: string
    namespace: string
    uid: string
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
  - &resources {limits: {"*": quantity}, requests: {"*": quantity}, claims: [object]}
  - &action
    exec: {command: [string]}
    httpGet:
      {path: string, port!: int-or-string, host: string, scheme: HTTP|HTTPS,
       httpHeaders: [{name!: string, value!: string}]}
    tcpSocket: {port!: int-or-string, host: string}
  - &probe
    <<: *action
    grpc: object
    initialDelaySeconds: integer
    timeoutSeconds: integer
    periodSeconds: integer
    successThreshold: integer
    failureThreshold: integer
    terminationGracePeriodSeconds: integer
  - &hook {<<: *action, sleep: {seconds!: integer}}
  - &keyRef {name: string, key!: string, optional: boolean}
  - &sourceRef {name: string, optional: boolean}
  - &security
    runAsUser: integer
    runAsGroup: integer
    runAsNonRoot: boolean
    seccompProfile: object
    appArmorProfile: object
    seLinuxOptions: object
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
          fieldRef: {apiVersion: string, fieldPath!: string}
          resourceFieldRef: object
          fileKeyRef: object
          configMapKeyRef: *keyRef
          secretKeyRef: *keyRef
    envFrom: [{prefix: string, configMapRef: *sourceRef, secretRef: *sourceRef}]
    resources: *resources
    resizePolicy: [object]
    restartPolicy: string
    restartPolicyRules: [object]
    volumeMounts:
      - {name!: string, mountPath!: string, readOnly: boolean, recursiveReadOnly: string,
         subPath: string, subPathExpr: string, mountPropagation: string}
    volumeDevices: [object]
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
  - &runtimes [{name!: string}]
  - &blueprint
    template: any
    volumeClaimTemplates: any
    persistentContents: [ip|memory|filesystem]
    runtimes: *runtimes
    pauseStrategy: {type: Stop|Hibernate, hibernateStrategy: {type: string}}
  - &templateRef {name!: string, apiVersion: string, kind: string}
  - &upgradeHook {exec: {command: [string]}, timeoutSeconds: integer=60}
  - &age Age .metadata.creationTimestamp date

metadata: *metadata

kinds:
  - apiVersion: v1
    kind: Pod
    plural: pods
    shortNames: [po]
    columns: [Status .status.phase, IP .status.podIP, *age, Message .status.message wide]
    fields:
      status: object
      spec!:
        containers!: [*container]
        initContainers: [*container]
        ephemeralContainers: [object]
        volumes: [object]
        restartPolicy: Always|OnFailure|Never="Always"
        terminationGracePeriodSeconds: integer=30
        activeDeadlineSeconds: integer
        dnsPolicy: string
        dnsConfig: object
        nodeName: string
        nodeSelector: *strings
        serviceAccount: string
        serviceAccountName: string
        automountServiceAccountToken: boolean
        hostNetwork: boolean
        hostPID: boolean
        hostIPC: boolean
        hostUsers: boolean
        shareProcessNamespace: boolean
        securityContext:
          <<: *security
          fsGroup: integer
          fsGroupChangePolicy: string
          supplementalGroups: [integer]
          supplementalGroupsPolicy: string
          seLinuxChangePolicy: string
          sysctls: [object]
        imagePullSecrets: [{name: string}]
        hostname: string
        hostnameOverride: string
        subdomain: string
        setHostnameAsFQDN: boolean
        hostAliases: [{ip!: string, hostnames: [string]}]
        affinity: object
        schedulerName: string
        schedulingGates: [object]
        tolerations: [object]
        topologySpreadConstraints: [object]
        priority: integer
        priorityClassName: string
        preemptionPolicy: string
        readinessGates: [object]
        runtimeClassName: string
        enableServiceLinks: boolean
        overhead: {"*": quantity}
        os: {name!: string}
        resourceClaims: [object]
        resources: *resources

  - apiVersion: v1
    kind: PersistentVolumeClaim
    plural: persistentvolumeclaims
    shortNames: [pvc]
    columns: [Status .status.phase, Capacity .spec.resources.requests.storage, *age]
    fields:
      status: object
      spec!:
        accessModes: [ReadWriteOnce|ReadWriteOncePod|ReadOnlyMany|ReadWriteMany]
        resources: *resources
        storageClassName: string
        volumeAttributesClassName: string
        volumeMode: Filesystem|Block="Filesystem"
        volumeName: string
        selector: object
        dataSource: object
        dataSourceRef: object

  - apiVersion: v1
    kind: ConfigMap
    plural: configmaps
    shortNames: [cm]
    columns: [*age]
    fields: {data: *strings, binaryData: *strings, immutable: boolean}

  - apiVersion: v1
    kind: Secret
    plural: secrets
    columns: [Type .type, *age]
    fields: {data: *strings, stringData: *strings, type: string="Opaque", immutable: boolean}

  - apiVersion: agents.kruise.io/v1alpha1
    kind: Sandbox
    plural: sandboxes
    shortNames: [sbx]
    columns:
      - Status .status.phase
      - *age
      - Claimed .metadata.labels.agents\.kruise\.io/sandbox-claimed
      - shutdown_time .spec.shutdownTime
      - pause_time .spec.pauseTime
      - RecycledCount .status.recycledCount
      - Message .status.message
      - ID .metadata.labels.agents\.kruise\.io/sandbox-id wide
      - IP .status.sandboxIp wide
    fields:
      spec!:
        <<: *blueprint
        templateRef: *templateRef
        paused: boolean
        pauseTime: time
        shutdownTime: time
        upgradePolicy: {type: Recreate|CheckpointRestore}
        lifecycle: {preUpgrade: *upgradeHook, postUpgrade: *upgradeHook}
      status:
        observedGeneration: integer
        phase: string
        message: string
        conditions: *conditions
        nodeName: string
        sandboxIp: string
        podInfo:
          {podIP: string, nodeName: string, podUID: string, labels: *strings, annotations: *strings}
        updateRevision: string
        recycledCount: integer

  - apiVersion: agents.kruise.io/v1alpha1
    kind: SandboxSet
    plural: sandboxsets
    shortNames: [sbs]
    columns:
      - Replicas .status.replicas
      - Available .status.availableReplicas
      - UpdatedReplicas .status.updatedReplicas
      - UpdatedAvailableReplicas .status.updatedAvailableReplicas
      - UpdateRevision .status.updateRevision
      - *age
    fields:
      spec!:
        <<: *blueprint
        templateRef: *templateRef
        replicas!: integer
        scaleStrategy: {maxUnavailable: int-or-string}
        updateStrategy: {maxUnavailable: int-or-string}
      status:
        observedGeneration: integer
        replicas!: integer
        availableReplicas!: integer
        updatedReplicas: integer
        updatedAvailableReplicas: integer
        updateRevision: string
        currentRevision: string
        selector: string
        conditions: *conditions

  - apiVersion: agents.kruise.io/v1alpha1
    kind: SandboxTemplate
    plural: sandboxtemplates
    shortNames: [sbt]
    columns: [*age]
    fields: {spec!: *blueprint}

  - apiVersion: agents.kruise.io/v1alpha1
    kind: SandboxClaim
    plural: sandboxclaims
    shortNames: [sbc]
    columns:
      - Phase .status.phase
      - Template .spec.templateName
      - Desired .spec.replicas
      - Claimed .status.claimedReplicas
      - *age
      - Message .status.message wide
    fields:
      spec!:
        templateName!: string
        replicas: integer=1
        claimTimeout: duration="1m"
        waitReadyTimeout: duration="30s"
        ttlAfterCompleted: duration="60m"
        createOnNoStock: boolean=true
        shutdownTime: time
        labels: *strings
        annotations: *strings
        envVars: *strings
        skipInitRuntime: boolean=false
        reserveFailedSandbox: boolean
        runtimes: *runtimes
        inplaceUpdate:
          {image: string, resources: {limits: {"*": quantity}, requests: {"*": quantity}}}
        dynamicVolumesMount:
          - {pvName!: string, mountPath!: string, subPath: string, readOnly: boolean,
             mountID: string, attributes: *strings}
      status:
        observedGeneration: integer
        phase: string
        message: string
        claimedReplicas: integer
        claimStartTime: time
        completionTime: time
        conditions: *conditions
