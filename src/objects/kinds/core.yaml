core:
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
    kind: PersistentVolume
    plural: persistentvolumes
    shortNames: [pv]
    namespaced: false
    columns: [Capacity .spec.capacity.storage, *age]
    fields:
      status: object
      spec!:
        accessModes: [ReadWriteOnce|ReadWriteOncePod|ReadOnlyMany|ReadWriteMany]
        capacity: {"*": quantity}
        hostPath: {path!: string, type: string}
        local: {path!: string, fsType: string}
        csi: object
        claimRef: object
        mountOptions: [string]
        nodeAffinity: object
        persistentVolumeReclaimPolicy: Retain|Delete|Recycle
        storageClassName: string
        volumeMode: Filesystem|Block="Filesystem"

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

  - apiVersion: coordination.k8s.io/v1
    kind: Lease
    plural: leases
    columns: [*age]
    fields: {spec: object}

  # Only the Kubernetes store has these, and its API server checks them.
  - {apiVersion: v1, kind: Namespace, plural: namespaces, clusterOnly: true, namespaced: false}
  - {apiVersion: v1, kind: Node, plural: nodes, clusterOnly: true, namespaced: false}
  - {apiVersion: v1, kind: Event, plural: events, clusterOnly: true}
  - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
     plural: customresourcedefinitions, clusterOnly: true, namespaced: false}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
     plural: mutatingwebhookconfigurations, clusterOnly: true, namespaced: false}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
     plural: validatingwebhookconfigurations, clusterOnly: true, namespaced: false}
  - {apiVersion: authentication.k8s.io/v1, kind: TokenReview, plural: tokenreviews,
     clusterOnly: true, namespaced: false}
  - {apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, plural: subjectaccessreviews,
     clusterOnly: true, namespaced: false}
