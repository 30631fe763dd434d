kruise:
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
      - Kept .status.pause.level wide
    fields:
      spec!:
        <<: *blueprint
        templateRef: *templateRef
        paused: boolean
        pauseTime: time
        shutdownTime: time
        upgradePolicy: {type: Recreate|CheckpointRestore}
        lifecycle: &upgradeHooks {preUpgrade: *upgradeHook, postUpgrade: *upgradeHook}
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
        # Ours. The second is that of a CheckpointRestore upgrade.
        pause: *pauseRecord
        checkpointId: string

  - apiVersion: agents.kruise.io/v1alpha1
    kind: SandboxSet
    plural: sandboxsets
    shortNames: [sbs]
    scale:
      specReplicasPath: .spec.replicas
      statusReplicasPath: .status.replicas
      labelSelectorPath: .status.selector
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

  - apiVersion: agents.kruise.io/v1alpha1
    kind: Checkpoint
    plural: checkpoints
    shortNames: [cp]
    columns: [Status .status.phase, *age, Kept .status.level wide, ID .status.checkpointId wide]
    fields:
      spec!:
        sandboxName: string
        podName: string
        keepRunning: boolean
        persistentContents: [string]
        ttlAfterFinished: string
      status:
        observedGeneration: integer
        phase: string
        message: string
        checkpointId: string
        completionTime: time
        podTemplateDelta: any
        # Ours. The second is the HTTP status of a failure.
        level: string
        code: integer

  - apiVersion: agents.kruise.io/v1alpha1
    kind: SandboxUpdateOps
    plural: sandboxupdateops
    shortNames: [suo]
    columns:
      - Phase .status.phase
      - Total .status.replicas
      - Updated .status.updatedReplicas
      - Updating .status.updatingReplicas
      - Failed .status.failedReplicas
      - *age
    fields:
      spec!:
        selector!: *selector
        patch: any
        lifecycle: *upgradeHooks
        paused: boolean
        stateFilter: {states: [string]}
        updateStrategy: {type: Recreate|CheckpointRestore, maxUnavailable: int-or-string}
      status:
        observedGeneration: integer
        phase: string
        replicas!: integer
        updatedReplicas!: integer
        updatingReplicas!: integer
        failedReplicas!: integer
        conditions: *conditions
