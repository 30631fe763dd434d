agentsandboxParts:
  - &podMetadata {labels: *strings, annotations: *strings}
  - &volumeClaims
    - {metadata: {<<: *podMetadata, name: string}, spec!: object}
  - &podBlueprint
    podTemplate!: {metadata: *podMetadata, spec!: object}
    volumeClaimTemplates: *volumeClaims
    service: boolean
  - &sandboxSpec
    <<: *podBlueprint
    shutdownTime: time
    shutdownPolicy: Delete|Retain="Retain"
  - &sandboxStatus
    conditions: *conditions
    podIPs: [string]
    selector: string
    service: string
    serviceFQDN: string
    pause: *pauseRecord  # Ours.
  - &templateSpec
    <<: *podBlueprint
    envVarsInjectionPolicy: Allowed|Overrides|Disallowed="Disallowed"
    networkPolicy: {ingress: [object], egress: [object]}
    networkPolicyManagement: Managed|Unmanaged="Managed"
  - &byName {name!: string}
  - &warmPoolSpec
    sandboxTemplateRef!: *byName
    updateStrategy: {type: Recreate|OnReplenish="OnReplenish"}
  - &warmPoolStatus {replicas: integer, readyReplicas: integer, selector: string}
  - &warmPoolColumns [Ready .status.readyReplicas, Desired .spec.replicas, *age]
  - &claimSpec
    additionalPodMetadata: *podMetadata
    env: [{name!: string, value!: string, containerName: string}]
    lifecycle:
      shutdownTime: time
      shutdownPolicy: Delete|DeleteForeground|Retain="Retain"
      ttlSecondsAfterFinished: {$: {type: integer, minimum: 0, maximum: 2147483647}}
  - &claimStatus {conditions: *conditions, sandbox: {name: string, podIPs: [string]}}
  - &byReplicas
    specReplicasPath: .spec.replicas
    statusReplicasPath: .status.replicas
    labelSelectorPath: .status.selector
  - &readyColumn "Ready .status.conditions[?(@.type=='Ready')].status"
  - &reasonColumn "Reason .status.conditions[?(@.type=='Ready')].reason"
  - &messageColumn "Message .status.conditions[?(@.type=='Ready')].message wide"
  - &sandboxColumns [*readyColumn, *reasonColumn, *age, *messageColumn]
  - &claimColumns [*readyColumn, Sandbox .status.sandbox.name, *reasonColumn, *age, *messageColumn]
  - &effectColumn Effect .metadata.annotations.sandbar\.dev/no-effect

agentsandbox:
  - apiVersion: agents.x-k8s.io/v1beta1
    kind: Sandbox
    plural: sandboxes
    shortNames: [sandbox]
    columns: *sandboxColumns
    fields:
      spec!:
        <<: *sandboxSpec
        operatingMode: Running|Suspended="Running"
        $:
          x-kubernetes-validations:
            - message: volumeClaimTemplates is immutable
              rule: >-
                has(self.volumeClaimTemplates)
                ? has(oldSelf.volumeClaimTemplates) && self.volumeClaimTemplates == oldSelf.volumeClaimTemplates
                : !has(oldSelf.volumeClaimTemplates)
      status: {<<: *sandboxStatus, nodeName: string}
    older:
      - version: v1alpha1
        columns: *sandboxColumns
        scale: *byReplicas
        fields:
          spec!:
            <<: *sandboxSpec
            replicas: {$: {type: integer, minimum: 0, maximum: 1, default: 1}}
          status: {<<: *sandboxStatus, replicas: integer}

  - apiVersion: extensions.agents.x-k8s.io/v1beta1
    kind: SandboxTemplate
    plural: sandboxtemplates
    shortNames: [sandboxtemplate]
    columns: [*age]
    fields:
      spec!:
        <<: *templateSpec
        volumeClaimTemplatesPolicy: Disallowed|Allowed|Overrides="Disallowed"
    older:
      - {version: v1alpha1, columns: [*age], fields: {spec!: *templateSpec}}

  - apiVersion: extensions.agents.x-k8s.io/v1beta1
    kind: SandboxWarmPool
    plural: sandboxwarmpools
    shortNames: [swp]
    columns: *warmPoolColumns
    scale: *byReplicas
    fields:
      spec!: {<<: *warmPoolSpec, replicas: {$: {type: integer, minimum: 0, default: 1}}}
      status: {<<: *warmPoolStatus, observedGeneration: integer}
    older:
      - version: v1alpha1
        columns: *warmPoolColumns
        scale: *byReplicas
        fields:
          spec!: {<<: *warmPoolSpec, replicas!: {$: {type: integer, minimum: 0}}}
          status: *warmPoolStatus

  - apiVersion: extensions.agents.x-k8s.io/v1beta1
    kind: SandboxClaim
    plural: sandboxclaims
    shortNames: [sandboxclaim]
    columns: *claimColumns
    fields:
      spec!: {<<: *claimSpec, warmPoolRef!: *byName, volumeClaimTemplates: *volumeClaims}
      status: *claimStatus
    older:
      - version: v1alpha1
        columns: *claimColumns
        fields:
          spec!: {<<: *claimSpec, sandboxTemplateRef!: *byName, warmpool: string="default"}
          status: *claimStatus

  # Kubernetes' own, which only this dialect makes.
  - apiVersion: v1
    kind: Service
    plural: services
    shortNames: [svc]
    columns: [Cluster-IP .spec.clusterIP, *age, *effectColumn]
    fields: {spec!: object, status: object}

  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    plural: networkpolicies
    shortNames: [netpol]
    columns: [*age, *effectColumn]
    fields: {spec!: object}
