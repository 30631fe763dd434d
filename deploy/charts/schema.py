#!/usr/bin/env python3
"""deploy/charts/schema.py CHART: prints that chart's values.schema.json."""

import json
import sys
from typing import Any

Schema = dict[str, Any]


def fields(**properties: Schema) -> Schema:
    """An object that refuses other fields, so that a misspelt value is not ignored."""
    return {"type": "object", "additionalProperties": False, "properties": properties}


def one_of(*values: str) -> Schema:
    return {"enum": values}


def list_of(item: Schema, **limits: Any) -> Schema:
    return {"type": "array", "items": item, **limits}


TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
MAP: Schema = {"type": "object"}
COUNT: Schema = {"type": "integer", "minimum": 0}
POSITIVE: Schema = {"type": "integer", "minimum": 1}
PORT = POSITIVE | {"maximum": 65535}
TEXT_OR_NUMBER: Schema = {"type": ["string", "number"]}
TEXT_MAP = MAP | {"additionalProperties": TEXT}
DOMAIN = TEXT | {"pattern": "^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$"}
DIALECTS = ["kruise", "opensandbox", "agentsandbox"]
LEVELS = ["debug", "info", "warn", "error"]
IMAGE = {
    "repository": TEXT,
    "tag": TEXT_OR_NUMBER,
    "pullPolicy": one_of("Always", "IfNotPresent", "Never"),
}
SERVICE = {"type": one_of("ClusterIP", "NodePort", "LoadBalancer"), "port": PORT}
RESOURCES = fields(cpu=TEXT_OR_NUMBER, memory=TEXT_OR_NUMBER, requests=MAP)

STORE = fields(
    volume=fields(
        claimName=DOMAIN,
        accessMode=one_of("ReadWriteMany", "ReadWriteOnce"),
        create=FLAG,
        size=TEXT,
        storageClassName=DOMAIN,
    ),
    s3=fields(
        bucket=TEXT | {"pattern": "^[-._A-Za-z0-9]*$"},
        prefix=TEXT | {"pattern": "^[-._/A-Za-z0-9]+$"},
        region=DOMAIN,
        endpoint=TEXT | {"pattern": "^(https?://[^ /]+/?)?$"},
        pathStyle=FLAG,
        existingSecret=DOMAIN,
        caKey=TEXT | {"pattern": "^[-._A-Za-z0-9]*$"},
    ),
    maxCheckpointSize=TEXT,
)

COMMON = {
    "global": MAP,
    "store": STORE,
    "replicaCount": COUNT,
    "dialects": list_of(one_of(*DIALECTS), minItems=1, uniqueItems=True),
    "clusterDomain": DOMAIN,
    "networkPolicies": fields(enabled=FLAG),
    "logFormat": one_of("json", "text"),
    "healthProbe": fields(port=PORT),
    "namespace": fields(name=DOMAIN),
    "rbac": fields(create=FLAG),
    "serviceAccount": fields(create=FLAG, automount=FLAG, annotations=TEXT_MAP, name=DOMAIN),
    "podDisruptionBudget": fields(enabled=FLAG, maxUnavailable=TEXT_OR_NUMBER),
    "livenessProbe": MAP,
    "readinessProbe": MAP,
    "nameOverride": DOMAIN,
    "fullnameOverride": DOMAIN,
    # OpenKruise's manager chart has {} for none.
    "imagePullSecrets": {"type": ["array", "object"], "items": MAP, "maxProperties": 0},
    "podAnnotations": TEXT_MAP,
    "podLabels": TEXT_MAP,
    "nodeSelector": TEXT_MAP,
    "tolerations": list_of(MAP),
    "priorityClassName": TEXT,
    "affinity": MAP,
    "podSecurityContext": MAP,
    "securityContext": MAP,
}

CONTROLLER = fields(
    **COMMON,
    image=fields(**IMAGE),
    resources=fields(limits=MAP, requests=MAP),
    logLevel=one_of(*LEVELS),
    extraArgs=list_of(TEXT),
    webhook=fields(port=PORT),
    metrics=fields(port=PORT, secure=FLAG),
    crds=fields(install=FLAG),
    pause=fields(level=one_of("freeze", "filesystem", "stop")),
    leaseNamespaces=fields(**dict.fromkeys(DIALECTS, DOMAIN)),
    allowedLabelDomains=list_of(DOMAIN),
    egress=fields(allow=list_of(TEXT), deny=list_of(TEXT)),
    mounter=fields(
        enabled=FLAG,
        kubeletDir=TEXT | {"pattern": "^/"},
        secrets=list_of(DOMAIN),
        nodeSelector=TEXT_MAP,
        tolerations=list_of(MAP),
        resources=MAP,
    ),
)

THRESHOLDS = fields(
    priority=one_of("DEFAULT"),
    maxConnections=POSITIVE,
    maxPendingRequests=POSITIVE,
    maxRequests=POSITIVE,
    maxRetries=COUNT,
)

GATEWAY = fields(
    replicaCount=COUNT,
    image=fields(**IMAGE),
    resources=RESOURCES,
    extraArgs=list_of(TEXT),
    livenessProbe=MAP,
    readinessProbe=MAP,
    envoy=fields(
        admin=MAP,
        concurrency=COUNT,
        listener=fields(address=TEXT, port=PORT),
        logLevel=one_of(*LEVELS, "trace", "warning", "critical", "off"),
        circuitBreakers=fields(
            enabled=FLAG, thresholds=list_of(THRESHOLDS, minItems=1, maxItems=1)
        ),
    ),
    service=fields(**SERVICE, targetPort=PORT),
    podAntiAffinity=fields(
        type=one_of("soft", "hard"), weight=POSITIVE | {"maximum": 100}, topologyKey=TEXT
    ),
    initContainer=fields(
        enabled=FLAG,
        image=fields(repository=TEXT, tag=TEXT_OR_NUMBER),
        command=list_of(TEXT),
        securityContext=MAP,
    ),
)

MANAGER = fields(
    **COMMON,
    volumes=fields(
        storageClass=DOMAIN,
        size=TEXT_OR_NUMBER,
        accessMode=one_of("ReadWriteMany", "ReadWriteOnce"),
    ),
    e2b=fields(
        domain=DOMAIN,
        teamPoolSize=COUNT,
        enableAuth=FLAG,
        adminApiKey=TEXT,
        existingSecret=DOMAIN,
        maxTimeout=POSITIVE,
    ),
    ingress=fields(
        enabled=FLAG,
        className=TEXT,
        annotations=MAP,
        certSecretName=DOMAIN,
        dataplaneService=DOMAIN,
    ),
    controller=fields(
        **IMAGE,
        logLevel={"anyOf": [COUNT, one_of(*LEVELS)]},
        infra=one_of("sandbox-cr"),
        hostNetwork=FLAG,
        maxClaimWorkers=POSITIVE,
        maxCreateQPS=POSITIVE,
        extProcMaxConcurrency=POSITIVE,
        resources=RESOURCES,
        extraArgs=list_of(TEXT),
    ),
    service=fields(**SERVICE),
    proxy=MAP,
    gateway=GATEWAY,
    tls=fields(secretName=DOMAIN, port=PORT),
    router=fields(enabled=FLAG, port=PORT, authTokenSecret=DOMAIN),
    dashboard=fields(enabled=FLAG),
    auditLog=fields(enabled=FLAG),
    metrics=fields(port=PORT),
)

if __name__ == "__main__":
    schema = {"sandbar-controller": CONTROLLER, "sandbar-manager": MANAGER}[sys.argv[1]]
    print(json.dumps({"$schema": "http://json-schema.org/draft-07/schema#"} | schema, indent=1))
