
opensandbox:
  - apiVersion: sandbox.opensandbox.io/v1alpha1
    kind: BatchSandbox
    plural: batchsandboxes
    shortNames: [bsbx]
    columns:
      - DESIRED .spec.replicas
      - TOTAL .status.replicas
      - ALLOCATED .status.allocated
      - Ready .status.ready
      - TASK_RUNNING .status.taskRunning wide
      - TASK_SUCCEED .status.taskSucceed wide
      - TASK_FAILED .status.taskFailed wide
      - TASK_UNKNOWN .status.taskUnknown wide
      - EXPIRE .spec.expireTime
      - *age
    fields:
      spec:
        replicas!: {$: {type: integer, minimum: 0, default: 1}}
        poolRef: string
        template: any
        shardPatches: any
        expireTime: time
        taskTemplate: any
        shardTaskPatches: any
        taskResourcePolicyWhenCompleted: string="Retain"
        pause: boolean
      status:
        observedGeneration: integer
        pauseObservedGeneration: integer
        replicas!: integer
        allocated!: integer
        ready!: integer
        taskPending!: integer
        taskRunning!: integer
        taskSucceed!: integer
        taskFailed!: integer
        taskUnknown!: integer
        phase: Pending|Succeed|Pausing|Paused|Resuming|Failed
        conditions: &openSandboxConditions
          - {type!: string, status!: True|False, reason: string, message: string,
             lastTransitionTime: time}
        # Ours: entry i is task i's record.
        tasks: [object]
        pause: *pauseRecord

  - apiVersion: sandbox.opensandbox.io/v1alpha1
    kind: Pool
    plural: pools
    columns:
      - TOTAL .status.total
      - ALLOCATED .status.allocated
      - AVAILABLE .status.available
      - UPDATED .status.updated
      - *age
    fields:
      spec:
        template: any
        capacitySpec!:
          bufferMin!: &podCount {$: {type: integer, minimum: 0}}
          bufferMax!: *podCount
          poolMin!: *podCount
          poolMax!: *podCount
        scaleStrategy: {maxUnavailable: int-or-string}
        updateStrategy: {maxUnavailable: int-or-string}
        recycleStrategy: {type: Delete|Restart|Noop="Delete"}
      status:
        observedGeneration: integer
        revision!: string
        total!: integer
        allocated!: integer
        available!: integer
        updated: integer
        # Ours.
        templateHash: string
        ledger: string
        conditions: *openSandboxConditions

  - apiVersion: sandbox.opensandbox.io/v1alpha1
    kind: SandboxSnapshot
    plural: sandboxsnapshots
    shortNames: [sbxsnap]
    columns: [PHASE .status.phase, SANDBOX .spec.sandboxName, *age]
    fields:
      spec: {sandboxName!: string}
      status:
        observedGeneration: integer
        phase: Pending|Committing|Succeed|Failed
        containers: [{containerName!: string, imageUri!: string, imageDigest: string}]
        sourcePodName: string
        sourceNodeName: string
        # Ours.
        checkpointId: string
        conditions: *openSandboxConditions
