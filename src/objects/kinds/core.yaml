coreParts:
  - &keyFiles [{key: string, path: string, mode: integer}]
  - &fieldFiles [{path: string, mode: integer, fieldRef: *fieldRef, resourceFieldRef: *resourceRef}]
  - &projection {<<: *sourceRef, items: *keyFiles}
  - &volume
    name: string
    emptyDir: {medium: string, sizeLimit: quantity}
    hostPath: {path: string, type: string}
    persistentVolumeClaim: {claimName: string, readOnly: boolean}
    configMap: {<<: *projection, defaultMode: integer}
    secret: {secretName: string, optional: boolean, items: *keyFiles, defaultMode: integer}
    downwardAPI: {items: *fieldFiles, defaultMode: integer}
    projected:
      defaultMode: integer
      sources:
        - configMap: *projection
          secret: *projection
          downwardAPI: {items: *fieldFiles}
          serviceAccountToken: {audience: string, expirationSeconds: integer, path: string}
          clusterTrustBundle: object
          podCertificate: object
    csi:
      {driver: string, readOnly: boolean, fsType: string, volumeAttributes: *strings,
       nodePublishSecretRef: {name: string}}
    image: {reference: string, pullPolicy: string}
    nfs: {server: string, path: string, readOnly: boolean}
    # Only a cluster mounts these, and it checks their fields.
    <<: {awsElasticBlockStore: object, azureDisk: object, azureFile: object, cephfs: object,
         cinder: object, ephemeral: object, fc: object, flexVolume: object, flocker: object,
         gcePersistentDisk: object, gitRepo: object, glusterfs: object, iscsi: object,
         photonPersistentDisk: object, portworxVolume: object, quobyte: object, rbd: object,
         scaleIO: object, storageos: object, vsphereVolume: object}
  - &nodeTerm {matchExpressions: *requirements, matchFields: *requirements}
  - &nodeSelector {nodeSelectorTerms: [*nodeTerm]}
  - &podTerm
    {labelSelector: *selector, namespaceSelector: *selector, namespaces: [string],
     topologyKey: string, matchLabelKeys: [string], mismatchLabelKeys: [string]}
  - &podAffinity
    requiredDuringSchedulingIgnoredDuringExecution: [*podTerm]
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: integer, podAffinityTerm: *podTerm}]
  - &affinity
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: *nodeSelector
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: integer, preference: *nodeTerm}]
    podAffinity: *podAffinity
    podAntiAffinity: *podAffinity
  - &nameAndValue {name: string, value: string}
  - &dataSource {apiGroup: string, kind: string, name: string}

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
        volumes: [*volume]
        restartPolicy: Always|OnFailure|Never="Always"
        terminationGracePeriodSeconds: integer=30
        activeDeadlineSeconds: integer
        dnsPolicy: string
        dnsConfig: {nameservers: [string], searches: [string], options: [*nameAndValue]}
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
          sysctls: [*nameAndValue]
        imagePullSecrets: [{name: string}]
        hostname: string
        hostnameOverride: string
        subdomain: string
        setHostnameAsFQDN: boolean
        hostAliases: [{ip!: string, hostnames: [string]}]
        affinity: *affinity
        schedulerName: string
        schedulingGates: [{name: string}]
        tolerations:
          - {key: string, operator: string, value: string, effect: string, tolerationSeconds: integer}
        topologySpreadConstraints:
          - {maxSkew: integer, minDomains: integer, topologyKey: string, whenUnsatisfiable: string,
             labelSelector: *selector, matchLabelKeys: [string], nodeAffinityPolicy: string,
             nodeTaintsPolicy: string}
        priority: integer
        priorityClassName: string
        preemptionPolicy: string
        readinessGates: [{conditionType: string}]
        runtimeClassName: string
        enableServiceLinks: boolean
        overhead: {"*": quantity}
        os: {name!: string}
        resourceClaims: [{name: string, resourceClaimName: string, resourceClaimTemplateName: string}]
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
        selector: *selector
        dataSource: *dataSource
        dataSourceRef: {<<: *dataSource, namespace: string}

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
        nodeAffinity: {required: *nodeSelector}
        persistentVolumeReclaimPolicy: Retain|Delete|Recycle
        storageClassName: string
        volumeAttributesClassName: string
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
