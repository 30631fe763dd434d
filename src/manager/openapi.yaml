# What the server's router serves. GET /openapi.json gives the part that a server has turned on, and
# tests/e2e/test_openapi.py holds the two to each other. The server does not validate by this file.
openapi: 3.1.0
info:
  title: Sandbar
  version: set by the server
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: >-
    The E2B API as Sandbar serves it, and Sandbar's own routes under /sandbar/v1. A field that the
    server does not know is refused by name. The routes are also served under /kruise/api, with
    OpenKruise's statuses and fields, which this document does not describe. Nor does it describe
    what is served inside a sandbox: commands, terminals and files.
servers: [{url: /}]
security: [{key: []}]

# Anchors, which are not served.
x-shared:
  - &text {type: string}
  - &integer {type: integer}
  - &flag {type: boolean}
  - &time {type: string, format: date-time}
  - &texts {type: array, items: *text}
  - &textMap {type: object, additionalProperties: *text}
  - &bytes {application/octet-stream: {}}
  - &level {type: string, enum: [freeze, filesystem, memory, stop]}
  - &logLevel {type: string, enum: [debug, info, warn, error]}
  - &buildStatus {type: string, enum: [waiting, building, ready, error]}
  - &fails {default: {$ref: "#/components/responses/Error"}}
  - &done {<<: *fails, "204": {description: Done}}
  - &admin {security: [{adminKey: []}]}
  - &open {security: []}
  - &path {in: path, required: true, schema: *text}
  - &sandboxID {<<: *path, name: sandboxID, description: "As create gave it, or <namespace>--<name>"}
  - &templateID {<<: *path, name: templateID, description: "[<team>/]<name>[:<tag>]"}
  - &buildID {<<: *path, name: buildID}
  - &volumeID {<<: *path, name: volumeID}
  - &kind {<<: *path, name: kind, description: "A name, a short name or plural.group"}
  - &limit {in: query, name: limit, schema: {type: integer, minimum: 1, maximum: 100}}
  - &nextToken {in: query, name: nextToken, schema: *text, description: From X-Next-Token}
  - &paged {X-Next-Token: {schema: *text, description: Present if there is another page}}
  - &namespace {in: query, name: namespace, schema: *text}
  - &levelHeader {in: header, name: X-Sandbar-State-Level, schema: *level, description: What to keep}
  - &cursor {in: query, name: cursor, schema: *integer, description: Unix milliseconds}
  - &direction {in: query, name: direction, schema: {type: string, enum: [forward, backward]}}
  - &leastLevel {in: query, name: level, schema: *logLevel, description: The least level}
  - &most {in: query, name: limit, schema: {type: integer, minimum: 0}}
  - &seconds {type: integer, description: Seconds from now until its deadline}
  - &wakeWithMemory {type: boolean, description: "If false, a paused sandbox wakes with its files alone"}
  - &egress
    allowOut: {<<: *texts, description: "Addresses, ranges and domains"}
    denyOut: *texts
    dnsServers: *texts
  - &ingress
    allowPublicTraffic: {type: boolean, description: "If false, its ports need trafficAccessToken"}
    maskRequestHost: {type: string, description: The Host that the sandbox sees}
    httpsPorts: {type: array, items: *integer, maxItems: 128}
  - &mounts
    type: array
    items: {type: object, required: [name, path], properties: {name: *text, path: *text}}
  - &size {cpuCount: *integer, memoryMB: *integer, diskSizeMB: *integer}
  - &identity
    <<: *size
    sandboxID: *text
    templateID: *text
    alias: *text
    clientID: *text
    envdVersion: *text
    domain: {type: string, description: "A port is reached at <port>-<sandboxID>.<domain>"}
  - &accessToken {type: string, description: "For X-Access-Token, to the agent"}
  - &state
    <<: *identity
    state: {type: string, enum: [running, paused]}
    startedAt: *time
    endAt: {<<: *time, description: In the year 9999 if it has no deadline}
    metadata: *textMap
    volumeMounts: *mounts
    pausedRetentionSeconds: {type: [integer, "null"]}
    expiresAt: {type: [string, "null"], format: date-time}
    stateLevel: *level
    pauseMode: {type: string, enum: [full, filesystem]}
    memoryLost: *flag
  - &connection
    description: How to reach the sandbox
    content: {application/json: {schema: {$ref: "#/components/schemas/Connection"}}}
  - &create
    tags: [sandboxes]
    parameters:
      - in: header
        name: Idempotency-Key
        schema: {type: string, pattern: "^[a-z0-9-]{1,255}$"}
        description: A repeat gets the first reply
    requestBody:
      required: true
      content: {application/json: {schema: {$ref: "#/components/schemas/NewSandbox"}}}
    responses: {<<: *fails, "201": *connection}
  - &metadataFilter
    {in: query, name: metadata, schema: *text, description: "key=value pairs, joined as in a query"}
  - &sandboxList
    <<: *fails
    "200":
      description: Newest first
      headers: {<<: *paged, X-Total-Running: {schema: *integer}}
      content:
        application/json: {schema: {type: array, items: {$ref: "#/components/schemas/ListedSandbox"}}}
  - &connect
    tags: [sandboxes]
    requestBody:
      content:
        application/json:
          schema: {type: object, properties: {timeout: *seconds, memory: *wakeWithMemory}}
    responses: {<<: *fails, "200": *connection, "201": {<<: *connection, description: It was woken}}
  - &logEntries {type: array, items: {$ref: "#/components/schemas/LogEntry"}}
  - &templateList
    <<: *fails
    "200":
      description: The team's own and the public ones
      headers: *paged
      content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Template"}}}}
  - &template
    <<: *fails
    "200":
      description: The template
      content: {application/json: {schema: {$ref: "#/components/schemas/Template"}}}
  - &publish
    tags: [templates]
    summary: Make a built template public, or private
    requestBody:
      required: true
      content: {application/json: {schema: {type: object, required: [public], properties: {public: *flag}}}}
    responses:
      <<: *fails
      "200":
        description: Its full name
        content: {application/json: {schema: {type: object, required: [names], properties: {names: *texts}}}}
  - &volume
    description: The volume, with a token for its content
    content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}
  - &content {tags: [volumes], security: [{volumeToken: []}]}
  - &inVolume [*volumeID, {in: query, name: path, required: true, schema: *text}]
  - &making
    - {in: query, name: uid, schema: *integer}
    - {in: query, name: gid, schema: *integer}
    - {in: query, name: mode, schema: *integer}
    - {in: query, name: force, schema: *flag, description: "Make parents, and take what exists"}
  - &entry
    description: The entry
    content: {application/json: {schema: {$ref: "#/components/schemas/VolumeEntry"}}}
  - &batch
    description: The batch
    content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
  - &object {schema: {$ref: "#/components/schemas/Object"}}
  - &noSecrets
    tags: [not served]
    summary: "E2B's secrets: always 501. Give the sandbox envVars instead"
    responses: {"501": {$ref: "#/components/responses/Error"}}
  - &page
    <<: *open
    tags: [dashboard]
    summary: The dashboard
    responses: {<<: *fails, "200": {description: A page, content: {text/html: {}}}}

paths:
  /health:
    get:
      <<: *open
      tags: [server]
      operationId: getHealth
      summary: Whether sandboxes can be made
      responses:
        <<: *fails
        "200":
          description: They can
          content: {application/json: {schema: {type: object, properties: {status: {const: ok}}}}}
  /openapi.json:
    get:
      <<: *open
      tags: [server]
      operationId: getOpenApi
      summary: This document
      responses:
        <<: *fails
        "200": {description: The routes that are on, content: {application/json: {schema: {type: object}}}}
  /debug:
    get:
      tags: [server]
      operationId: getRoutes
      summary: The addresses and owners of the key's running sandboxes
      responses:
        <<: *fails
        "200":
          description: In OpenKruise's form. Peers and Pools are always empty
          content:
            application/json:
              schema:
                type: object
                properties:
                  Routes: {type: array, items: *textMap}
                  Peers: {type: array}
                  Pools: {type: object}

  /v2/sandboxes:
    post:
      <<: *create
      operationId: createSandbox
      summary: Create a sandbox, from the template's pool if that has one ready
    get:
      tags: [sandboxes]
      operationId: listSandboxes
      summary: List sandboxes, a page at a time
      parameters:
        - {in: query, name: state, schema: *text, description: "running, paused, or both with a comma"}
        - *metadataFilter
        - {in: query, name: template, schema: *text}
        - {in: query, name: startedAfter, schema: *time}
        - {in: query, name: order, schema: {type: string, enum: [asc, desc]}}
        - *limit
        - *nextToken
      responses: *sandboxList
  /sandboxes:
    post:
      <<: *create
      operationId: createSandboxV1
      summary: Create a sandbox that lasts 15 s and needs no token, unless asked otherwise
    get:
      tags: [sandboxes]
      operationId: listRunningSandboxes
      summary: List all running sandboxes at once
      parameters: [*metadataFilter]
      responses: *sandboxList
  /sandboxes/{sandboxID}:
    parameters: [*sandboxID]
    get:
      tags: [sandboxes]
      operationId: getSandbox
      summary: Describe a sandbox
      responses:
        <<: *fails
        "200":
          description: The sandbox
          content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
    delete: {tags: [sandboxes], operationId: killSandbox, summary: Kill a sandbox, responses: *done}
  /v2/sandboxes/{sandboxID}/connect:
    parameters: [*sandboxID]
    post:
      <<: *connect
      operationId: connectSandbox
      summary: Get a sandbox's tokens, wake it, and put its deadline no nearer than timeout (300)
  /sandboxes/{sandboxID}/connect:
    parameters: [*sandboxID]
    post: {<<: *connect, operationId: connectSandboxV1, summary: "The same, but timeout is required"}
  /sandboxes/{sandboxID}/timeout:
    parameters: [*sandboxID]
    post:
      tags: [sandboxes]
      operationId: setTimeout
      summary: Move a sandbox's deadline
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, required: [timeout], properties: {timeout: *seconds}}}
      responses: *done
  /sandboxes/{sandboxID}/refreshes:
    parameters: [*sandboxID]
    post:
      tags: [sandboxes]
      operationId: refreshSandbox
      summary: Keep a sandbox for at least so many more seconds, and at least 15
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {duration: {type: integer, minimum: 0, maximum: 3600}}}
      responses: *done
  /sandboxes/{sandboxID}/network:
    parameters: [*sandboxID]
    put:
      tags: [sandboxes]
      operationId: setNetwork
      summary: Replace a sandbox's egress rules
      requestBody:
        content:
          application/json: {schema: {type: object, properties: {<<: *egress, allow_internet_access: *flag}}}
      responses: *done
  /browser/{sandboxID}/json/version:
    parameters: [*sandboxID]
    get:
      tags: [sandboxes]
      operationId: getBrowserVersion
      summary: Chrome's DevTools handshake, with a URL that leads through the gateway
      parameters: [{in: query, name: cdpPort, schema: {type: integer, default: 9222}}]
      responses:
        <<: *fails
        "200":
          description: What the browser answered
          content:
            application/json:
              schema: {type: object, properties: {webSocketDebuggerUrl: *text}, additionalProperties: true}

  /sandboxes/{sandboxID}/pause:
    parameters: [*sandboxID]
    post:
      tags: [state]
      operationId: pauseSandbox
      summary: Pause a sandbox
      parameters: [*levelHeader]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                memory: {type: boolean, description: Whether its processes are kept}
                requireHealthyGuest: {type: boolean, description: Refuse if its agent does not answer}
      responses: *done
  /sandboxes/{sandboxID}/resume:
    parameters: [*sandboxID]
    post:
      tags: [state]
      operationId: resumeSandbox
      summary: Wake a paused sandbox
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties: {timeout: *seconds, memory: *wakeWithMemory, autoPause: *flag}
      responses: {<<: *fails, "201": *connection}
  /sandboxes/{sandboxID}/paused-retention:
    parameters: [*sandboxID]
    put:
      tags: [state]
      operationId: setRetention
      summary: Say how long a sandbox is kept while paused
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {pausedRetentionSeconds: {type: integer, minimum: 3600}}}
      responses: *done
  /sandboxes/{sandboxID}/snapshots:
    parameters: [*sandboxID]
    post:
      tags: [state]
      operationId: createSnapshot
      summary: Save a sandbox as a template
      requestBody:
        content: {application/json: {schema: {type: object, properties: {name: *text, memory: *flag}}}}
      responses:
        <<: *fails
        "201":
          description: The snapshot
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
  /snapshots:
    get:
      tags: [state]
      operationId: listSnapshots
      summary: List snapshots
      parameters:
        [{in: query, name: sandboxID, schema: *text}, {in: query, name: name, schema: *text}, *limit, *nextToken]
      responses:
        <<: *fails
        "200":
          description: Newest first
          headers: *paged
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}}}
  /sandboxes/{sandboxID}/fork:
    parameters: [*sandboxID]
    post:
      tags: [state]
      operationId: forkSandbox
      summary: Make clones of a running sandbox
      parameters: [*levelHeader]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties: {count: {type: integer, minimum: 1, maximum: 100}, timeout: *seconds}
      responses:
        <<: *fails
        "201":
          description: For each clone, a sandbox or an error
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  properties:
                    sandbox: {$ref: "#/components/schemas/Connection"}
                    error: {$ref: "#/components/schemas/Error"}

  /sandboxes/{sandboxID}/metrics:
    parameters: [*sandboxID]
    get:
      tags: [history]
      operationId: getMetrics
      summary: What a sandbox says that it has used
      parameters:
        - {in: query, name: start, schema: *integer, description: Unix seconds}
        - {in: query, name: end, schema: *integer, description: Unix seconds}
      responses:
        <<: *fails
        "200":
          description: Oldest first
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Sample"}}}}
  /sandboxes/metrics:
    get:
      tags: [history]
      operationId: getLatestMetrics
      summary: The newest sample of each of some sandboxes
      parameters:
        - {in: query, name: sandbox_ids, required: true, schema: *text, description: "Up to 100, with commas"}
      responses:
        <<: *fails
        "200":
          description: One that is unknown, paused or silent is left out
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes]
                properties:
                  sandboxes: {type: object, additionalProperties: {$ref: "#/components/schemas/Sample"}}
  /v2/sandboxes/{sandboxID}/logs:
    parameters: [*sandboxID]
    get:
      tags: [history]
      operationId: getLogs
      summary: What has happened in a sandbox
      parameters: [*cursor, *most, *direction, *leastLevel, {in: query, name: search, schema: *text}]
      responses:
        <<: *fails
        "200":
          description: The entries
          content: {application/json: {schema: {type: object, required: [logs], properties: {logs: *logEntries}}}}
  /sandboxes/{sandboxID}/logs:
    parameters: [*sandboxID]
    get:
      tags: [history]
      operationId: getLogsV1
      summary: The same, also as lines
      parameters: [{<<: *cursor, name: start}, *most]
      responses:
        <<: *fails
        "200":
          description: Oldest first
          content:
            application/json:
              schema:
                type: object
                required: [logs, logEntries]
                properties:
                  logs: {type: array, items: {type: object, properties: {timestamp: *time, line: *text}}}
                  logEntries: *logEntries

  /v2/templates:
    get:
      tags: [templates]
      operationId: listTemplates
      summary: List templates, a page at a time
      parameters: [*limit, *nextToken]
      responses: *templateList
  /templates:
    get: {tags: [templates], operationId: listAllTemplates, summary: List all templates, responses: *templateList}
  /v2/templates/{templateID}:
    parameters: [*templateID]
    get: {tags: [templates], operationId: getTemplate, summary: Describe a template, responses: *template}
    patch: {<<: *publish, operationId: publishTemplate}
  /templates/{templateID}:
    parameters: [*templateID]
    get:
      tags: [templates]
      operationId: getTemplateWithBuilds
      summary: Describe a template, with a page of its builds
      parameters: [*limit, *nextToken]
      responses: *template
    patch: {<<: *publish, operationId: publishTemplateV1}
    delete:
      tags: [templates]
      operationId: deleteTemplate
      summary: Delete a built template or a snapshot that no sandbox uses
      responses: *done
  /templates/aliases/{templateID}:
    parameters: [*templateID]
    get:
      tags: [templates]
      operationId: findTemplate
      summary: Whether sandboxes can be made from a name
      responses:
        <<: *fails
        "200":
          description: They can
          content: {application/json: {schema: {type: object, properties: {templateID: *text, public: *flag}}}}
  /templates/tags:
    post:
      tags: [templates]
      operationId: assignTags
      summary: Point tags at a build
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [target, tags], properties: {target: *text, tags: *texts}}
      responses:
        <<: *fails
        "201":
          description: The build
          content: {application/json: {schema: {type: object, properties: {buildID: *text, tags: *texts}}}}
    delete:
      tags: [templates]
      operationId: removeTags
      summary: Remove tags
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [name, tags], properties: {name: *text, tags: *texts}}
      responses: *done
  /templates/{templateID}/tags:
    parameters: [*templateID]
    get:
      tags: [templates]
      operationId: listTags
      summary: List a template's tags
      responses:
        <<: *fails
        "200":
          description: The tags
          content:
            application/json:
              schema:
                type: array
                items: {type: object, properties: {tag: *text, buildID: *text, createdAt: *time}}
  /templates/{templateID}/builds:
    parameters: [*templateID]
    get:
      tags: [builds]
      operationId: listBuilds
      summary: List a template's builds
      parameters:
        - {in: query, name: statuses, schema: *text, description: With commas}
        - {in: query, name: tags, schema: *text, description: With commas}
        - *limit
        - *nextToken
      responses:
        <<: *fails
        "200":
          description: Newest first
          headers: *paged
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Build"}}}}
  /v3/templates:
    post:
      tags: [builds]
      operationId: requestBuild
      summary: Ask for a build, which waits until it is started
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                name: {type: string, description: "<name>[:<tag>]"}
                alias: {type: string, description: The older word for name}
                tags: *texts
                teamID: *text
                cpuCount: *integer
                memoryMB: *integer
                maxCpuCount: *integer
                maxMemoryMB: *integer
                minFreeDiskMb: *integer
      responses:
        <<: *fails
        "202":
          description: The build
          content:
            application/json:
              schema:
                type: object
                required: [templateID, buildID]
                properties:
                  {templateID: *text, buildID: *text, public: *flag, names: *texts, aliases: *texts, tags: *texts}
  /templates/{templateID}/files/{hash}:
    parameters: [*templateID, {<<: *path, name: hash}]
    get:
      tags: [builds]
      operationId: offerUpload
      summary: Get a link at which to upload the files of a COPY
      responses:
        <<: *fails
        "201":
          description: The link, and whether the files are here already
          content: {application/json: {schema: {type: object, properties: {present: *flag, url: *text}}}}
  /template-uploads/{team}/{hash}:
    parameters: [{<<: *path, name: team}, {<<: *path, name: hash}]
    put:
      <<: *open
      tags: [builds]
      operationId: upload
      summary: Upload a tar archive, perhaps gzipped, at such a link
      parameters:
        - {in: query, name: expires, required: true, schema: *integer}
        - {in: query, name: signature, required: true, schema: *text}
      requestBody: {required: true, content: *bytes}
      responses: {<<: *fails, "200": {description: Stored}}
  /v2/templates/{templateID}/builds/{buildID}:
    parameters: [*templateID, *buildID]
    post:
      tags: [builds]
      operationId: startBuild
      summary: Start a build
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Recipe"}}}
      responses: {<<: *fails, "202": {description: Started}}
  /templates/{templateID}/builds/{buildID}/status:
    parameters: [*templateID, *buildID]
    get:
      tags: [builds]
      operationId: getBuildStatus
      summary: A build's status and log
      parameters: [{in: query, name: logsOffset, schema: *integer}, *most, *leastLevel]
      responses:
        <<: *fails
        "200":
          description: The status
          content:
            application/json:
              schema:
                type: object
                required: [buildID, status]
                properties:
                  templateID: *text
                  buildID: *text
                  status: *buildStatus
                  logs: *texts
                  logEntries: *logEntries
                  reason: {type: object, properties: {message: *text, step: *text}}
  /templates/{templateID}/builds/{buildID}/logs:
    parameters: [*templateID, *buildID]
    get:
      tags: [builds]
      operationId: getBuildLogs
      summary: A build's log
      parameters: [*cursor, *most, *direction, *leastLevel]
      responses:
        <<: *fails
        "200":
          description: The entries
          content: {application/json: {schema: {type: object, required: [logs], properties: {logs: *logEntries}}}}

  /volumes:
    post:
      tags: [volumes]
      operationId: createVolume
      summary: Make a volume
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name], properties: {name: *text}}}}
      responses: {<<: *fails, "201": *volume}
    get:
      tags: [volumes]
      operationId: listVolumes
      summary: List volumes
      responses:
        <<: *fails
        "200":
          description: Without tokens
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Volume"}}}}
  /volumes/{volumeID}:
    parameters: [*volumeID]
    get: {tags: [volumes], operationId: getVolume, summary: Describe a volume, responses: {<<: *fails, "200": *volume}}
    delete: {tags: [volumes], operationId: deleteVolume, summary: Delete a volume, responses: *done}
  /volumecontent/{volumeID}/path:
    parameters: *inVolume
    get: {<<: *content, operationId: statPath, summary: Describe an entry, responses: {<<: *fails, "200": *entry}}
    patch:
      <<: *content
      operationId: changePath
      summary: Set an entry's owner or mode
      requestBody:
        content:
          application/json: {schema: {type: object, properties: {uid: *integer, gid: *integer, mode: *integer}}}
      responses: {<<: *fails, "200": *entry}
    delete: {<<: *content, operationId: removePath, summary: Remove an entry and all in it, responses: *done}
  /volumecontent/{volumeID}/dir:
    parameters: *inVolume
    get:
      <<: *content
      operationId: listFolder
      summary: List a folder
      parameters: [{in: query, name: depth, schema: {type: integer, default: 1}}]
      responses:
        <<: *fails
        "200":
          description: Its entries
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/VolumeEntry"}}}}
    post:
      <<: *content
      operationId: makeFolder
      summary: Make a folder
      parameters: *making
      responses: {<<: *fails, "201": *entry}
  /volumecontent/{volumeID}/file:
    parameters: *inVolume
    get:
      <<: *content
      operationId: readFile
      summary: Download a file
      parameters: [{in: header, name: Range, schema: *text}]
      responses:
        <<: *fails
        "200": {description: The file, content: *bytes}
        "206": {description: The range, content: *bytes}
    put:
      <<: *content
      operationId: writeFile
      summary: Upload a file
      parameters: *making
      requestBody: {content: *bytes}
      responses: {<<: *fails, "201": *entry}

  /teams:
    get:
      tags: [keys]
      operationId: listTeams
      summary: The key's team; for an admin, all that have keys
      responses:
        <<: *fails
        "200":
          description: The teams. apiKey is always empty
          content:
            application/json:
              schema:
                type: array
                items: {type: object, properties: {teamID: *text, name: *text, apiKey: *text, isDefault: *flag}}
  /api-keys:
    get:
      tags: [keys]
      operationId: listKeys
      summary: List keys
      responses:
        <<: *fails
        "200":
          description: Masked
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Key"}}}}
    post:
      tags: [keys]
      operationId: createKey
      summary: Make a key. Only an admin may name another team, or set a quota
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties: {name: *text, teamName: *text, quota: {$ref: "#/components/schemas/Quota"}}
      responses:
        <<: *fails
        "201":
          description: With the key itself, which is never shown again
          content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}
  /api-keys/{keyID}:
    parameters: [{<<: *path, name: keyID}]
    delete: {tags: [keys], operationId: revokeKey, summary: Revoke a key, responses: *done}
  /api-keys/compatible:
    get:
      tags: [keys]
      operationId: getCompatibleKey
      summary: The key that was sent, in a form that every SDK accepts
      responses:
        <<: *fails
        "200": {description: The key, content: {application/json: {schema: {type: object, properties: {key: *text}}}}}

  /secrets:
    get: {<<: *noSecrets, operationId: listSecrets}
    post: {<<: *noSecrets, operationId: createSecret}
    delete: {<<: *noSecrets, operationId: deleteSecrets}
  /secrets/{name}:
    parameters: [{<<: *path, name: name}]
    get: {<<: *noSecrets, operationId: getSecret}
    post: {<<: *noSecrets, operationId: setSecret}
    delete: {<<: *noSecrets, operationId: deleteSecret}

  /sandbar/v1/batches:
    post:
      tags: [batches]
      operationId: createBatch
      summary: Make a batch of sandboxes from a template or a Pool, perhaps with a task for each
      parameters: [*namespace]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewBatch"}}}
      responses: {<<: *fails, "201": *batch}
  /sandbar/v1/batches/{name}:
    parameters: [{<<: *path, name: name}, *namespace]
    get:
      tags: [batches]
      operationId: getBatch
      summary: Describe a batch, or wait for it to change
      parameters:
        - {in: query, name: after, schema: *integer, description: Wait for a revision later than this}
        - {in: query, name: wait, schema: {type: integer, default: 30}, description: "Seconds, up to 30"}
      responses: {<<: *fails, "200": *batch}
    delete: {tags: [batches], operationId: deleteBatch, summary: End a batch, responses: *done}
  /sandbar/v1/batches/{name}/tasks/{index}/logs:
    parameters: [{<<: *path, name: name}, {<<: *path, name: index, schema: *integer}, *namespace]
    get:
      tags: [batches]
      operationId: getTaskOutput
      summary: A task's output so far
      parameters:
        - {in: query, name: stream, schema: {type: string, enum: [stdout, stderr]}}
        - {in: query, name: offset, schema: *integer}
      responses: {<<: *fails, "200": {description: The bytes, content: *bytes}}

  /sandbar/v1/objects:
    post:
      <<: *admin
      tags: [objects]
      operationId: applyObject
      summary: Apply a manifest, as kubectl does
      requestBody: {required: true, content: {application/json: *object}}
      responses:
        <<: *fails
        "200":
          description: What came of it
          content:
            application/json:
              schema:
                type: object
                required: [outcome]
                properties: {outcome: {type: string, enum: [created, configured, unchanged]}, warning: *text}
  /sandbar/v1/objects/{kind}:
    parameters: [*kind]
    get:
      <<: *admin
      tags: [objects]
      operationId: listObjects
      summary: List or watch a kind
      parameters:
        - *namespace
        - {in: query, name: labelSelector, schema: *text}
        - {in: query, name: watch, schema: *flag}
      responses:
        <<: *fails
        "200":
          description: "A List; for a watch, a line with type and object for each change"
          content: {application/json: *object, application/x-ndjson: {}}
  /sandbar/v1/objects/{kind}/{namespace}/{name}:
    parameters: [*kind, {<<: *path, name: namespace}, {<<: *path, name: name}]
    get:
      <<: *admin
      tags: [objects]
      operationId: getObject
      summary: Read an object
      responses: {<<: *fails, "200": {description: The object, content: {application/json: *object}}}
    delete: {<<: *admin, tags: [objects], operationId: deleteObject, summary: Delete an object, responses: *done}

  /sandbar/v1/events/{uid}:
    parameters: [{<<: *path, name: uid, description: An object's metadata.uid}]
    get:
      <<: *admin
      tags: [objects]
      operationId: listEvents
      summary: An object's last events, on one machine
      responses:
        <<: *fails
        "200":
          description: Oldest first
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  properties:
                    {type: *text, reason: *text, message: *text, count: *integer, lastTimestamp: *time}
  /sandbar/v1/logs/{namespace}/{name}:
    parameters: [{<<: *path, name: namespace}, {<<: *path, name: name, description: A pod's}]
    get:
      <<: *admin
      tags: [objects]
      operationId: getPodOutput
      summary: A container's output, on one machine
      parameters:
        - {in: query, name: container, schema: *text, description: If not the first}
        - {in: query, name: follow, schema: *flag, description: Go on until the container ends}
      responses: {<<: *fails, "200": {description: As it was written, content: *bytes}}
  /sandbar/v1/sandboxes/{sandboxID}/ports/{port}:
    parameters: [*sandboxID, {<<: *path, name: port}]
    get:
      tags: [sandboxes]
      operationId: openTunnel
      summary: Turn this connection into one to a TCP port of the sandbox
      parameters:
        - {in: header, name: Upgrade, required: true, schema: {type: string, enum: [sandbar-tcp]}}
      responses: {<<: *fails, "101": {description: What follows is the port's own}}
  /sandbar/v1/images:
    get:
      <<: *admin
      tags: [images]
      operationId: listImages
      summary: List this machine's images
      responses:
        <<: *fails
        "200":
          description: With the pulls that are under way or have failed
          content:
            application/json:
              schema:
                type: object
                properties:
                  budgetBytes: *integer
                  usedBytes: *integer
                  images: {type: array, items: {$ref: "#/components/schemas/Image"}}
    post:
      <<: *admin
      tags: [images]
      operationId: pullImages
      summary: Pull images
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [images]
              properties:
                images: *texts
                auths: {type: object, description: As in Docker's config.json}
                detach: {type: boolean, description: Answer without waiting}
              additionalProperties: true
      responses:
        <<: *fails
        "200":
          description: "Lines with name, and progress, id or error. The last has done"
          content: {application/x-ndjson: {}}
        "202":
          description: They have begun
          content: {application/json: {schema: {type: object, properties: {done: *flag}}}}
  /sandbar/v1/images/{name}:
    parameters: [{<<: *path, name: name}]
    put:
      <<: *admin
      tags: [images]
      operationId: importImage
      summary: Import an image from an archive
      requestBody: {required: true, content: *bytes}
      responses:
        <<: *fails
        "200": {description: The image, content: {application/json: {schema: {type: object, properties: {id: *text}}}}}
    delete: {<<: *admin, tags: [images], operationId: removeImage, summary: Remove an image, responses: *done}

  /ui: {get: {<<: *page, operationId: getDashboard}}
  /ui/: {get: {<<: *page, operationId: getDashboardFolder}}
  /ui/{file}:
    parameters: [{<<: *path, name: file}]
    get:
      <<: *page
      operationId: getDashboardFile
      summary: One of its files
      responses:
        <<: *fails
        "200":
          description: The file
          content: {text/html: {}, text/javascript: {}, text/css: {}, image/svg+xml: {}}
  /sandbar/v1/dashboard/feed:
    get:
      tags: [dashboard]
      operationId: getDashboardFeed
      summary: What the dashboard shows, and then each change. Its form may change in any release
      responses: {<<: *fails, "200": {description: Lines of JSON, content: {application/x-ndjson: {}}}}
  /sandbar/v1/dashboard/events/{namespace}/{name}:
    parameters: [{<<: *path, name: namespace}, {<<: *path, name: name}]
    get:
      tags: [dashboard]
      operationId: getDashboardEvents
      summary: A Sandbox's conditions, and the Events of it and its pod
      parameters: [{in: query, name: uid, schema: *text, description: If two dialects have that name}]
      responses:
        <<: *fails
        "200":
          description: Newest first
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  properties: {time: *integer, warning: *flag, source: *text, reason: *text, message: *text}

components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-API-Key, description: A team's key or the admin key}
    adminKey: {type: apiKey, in: header, name: X-API-Key, description: The server's own key}
    volumeToken: {type: http, scheme: bearer, description: The token of a volume}
  responses:
    Error:
      description: The message names the cause. 429 and 503 come with Retry-After
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Error:
      type: object
      required: [code, message]
      properties:
        code: {type: [integer, string], description: "The status, or from a volume a word for it"}
        message: *text
        error_code: {type: string, enum: [idempotency_request_mismatch, idempotency_in_progress]}
    NewSandbox:
      type: object
      required: [templateID]
      properties:
        templateID: {type: string, description: "A template, or an image that starts with its registry"}
        timeout: {type: integer, minimum: 1, description: Seconds from when it is ready until its deadline}
        metadata: *textMap
        envVars: *textMap
        secure: {type: boolean, description: Whether the agent needs a token. Under /v2 it always does}
        cpuCount: {type: integer, minimum: 1, maximum: 1024}
        memoryMB: {type: integer, minimum: 16}
        allow_internet_access: *flag
        autoPause: {type: boolean, description: Pause at the deadline instead of ending}
        autoPauseMemory: *flag
        autoResume: {type: object, properties: {enabled: {type: boolean, description: Wake on traffic}}}
        pausedRetentionSeconds: {type: integer, minimum: 3600}
        volumeMounts: *mounts
        mcp: {type: object, description: "Taken for the SDK, which acts on it itself"}
        network: {type: object, properties: {<<: [*egress, *ingress]}}
    Connection:
      type: object
      required: [sandboxID, templateID, envdVersion, domain]
      properties:
        <<: *identity
        envdAccessToken: *accessToken
        trafficAccessToken: {type: string, description: "For E2B-Traffic-Access-Token, to private ports"}
        stateLevel: *level
    ListedSandbox:
      type: object
      required: [sandboxID, templateID, state, startedAt, endAt, metadata]
      properties: *state
    Sandbox:
      type: object
      required: [sandboxID, templateID, state, startedAt, endAt, metadata, domain]
      properties:
        <<: *state
        envdAccessToken: *accessToken
        allowInternetAccess: *flag
        network: {type: object, properties: {<<: [*egress, *ingress]}}
        lifecycle:
          type: object
          properties: {onTimeout: {type: string, enum: [kill, pause]}, autoResume: *flag}
    Snapshot:
      type: object
      required: [snapshotID, names]
      properties: {snapshotID: {type: string, description: A templateID}, names: *texts, stateLevel: *level}
    Sample:
      type: object
      required: [timestamp, cpuUsedPct, memUsed]
      properties:
        timestamp: *time
        timestampUnix: *integer
        cpuCount: *integer
        cpuUsedPct: {type: number, description: Of all its cores}
        memUsed: *integer
        memCache: *integer
        memTotal: *integer
        diskUsed: *integer
        diskTotal: *integer
    LogEntry:
      type: object
      required: [timestamp, level, message]
      properties: {timestamp: *time, level: *logLevel, message: *text, fields: *textMap, step: *text}
    Template:
      type: object
      required: [templateID, names, public, buildStatus]
      properties:
        <<: *size
        templateID: *text
        names: *texts
        aliases: *texts
        public: *flag
        isDefault: *flag
        createdAt: *time
        updatedAt: *time
        createdBy: {type: "null"}
        lastSpawnedAt: {type: [string, "null"], format: date-time}
        spawnCount: {type: integer, description: Of sandboxes that exist now}
        buildCount: *integer
        buildID: *text
        buildStatus: *buildStatus
        envdVersion: *text
        defaultBuild: {$ref: "#/components/schemas/Build"}
        builds: {type: array, items: {$ref: "#/components/schemas/Build"}}
    Build:
      type: object
      required: [buildID, status]
      properties:
        <<: *size
        buildID: *text
        status: *buildStatus
        tags: *texts
        envdVersion: *text
        maxCpuCount: *integer
        maxMemoryMB: *integer
        createdAt: *time
        updatedAt: *time
        finishedAt: *time
    Recipe:
      type: object
      properties:
        fromImage: *text
        fromTemplate: *text
        fromImageRegistry:
          type: object
          required: [type]
          properties:
            type: {type: string, enum: [registry, gcp]}
            username: *text
            password: *text
            serviceAccountJson: *text
        force: {type: boolean, description: Use no cached step}
        startCmd: *text
        readyCmd: *text
        steps:
          type: array
          items:
            type: object
            required: [type]
            properties:
              type: {type: string, enum: [COPY, RUN, ENV, WORKDIR, USER]}
              args: *texts
              filesHash: {type: string, description: "For COPY, the hash of its upload"}
              force: *flag
              forceUpload: *flag
              resolveSymlinks: *flag
              gzip: *flag
    Volume:
      type: object
      required: [volumeID, name]
      properties: {volumeID: *text, name: *text, token: *text}
    VolumeEntry:
      type: object
      required: [name, path, type]
      properties:
        name: *text
        path: *text
        type: {type: string, enum: [file, directory, symlink, unknown]}
        target: *text
        size: *integer
        mode: *integer
        uid: *integer
        gid: *integer
        atime: *time
        mtime: *time
        ctime: *time
    Quota:
      type: object
      properties:
        limits:
          type: array
          items:
            type: object
            required: [dimension, scope, limit]
            properties:
              dimension: {type: string, enum: [sandbox.count, limits.cpu, limits.memory]}
              scope: {type: string, enum: [all, running]}
              limit: {type: integer, description: "A count, millicores or MiB"}
    Key:
      type: object
      required: [id, name, team]
      properties:
        id: *text
        name: *text
        key: *text
        team: {type: object, properties: {id: *text, name: *text}}
        quota: {$ref: "#/components/schemas/Quota"}
        createdAt: *time
        createdBy: {type: [object, "null"], properties: {id: *text, email: *text}}
        lastUsed: {type: "null"}
        mask:
          type: object
          properties: {prefix: *text, valueLength: *integer, maskedValuePrefix: *text, maskedValueSuffix: *text}
    NewBatch:
      type: object
      required: [name]
      properties:
        name: *text
        template: *text
        pool: *text
        count: {type: integer, minimum: 1, description: "If there are tasks, their number"}
        partial: {type: boolean, description: Take as many as the pool can hold}
        expireSeconds: {type: integer, minimum: 1, default: 86400}
        tasks:
          type: array
          items:
            type: object
            required: [command]
            properties:
              {command: *texts, env: *textMap, workingDir: *text, timeoutSeconds: *integer, image: *text}
    Batch:
      type: object
      required: [name, revision, members]
      properties:
        name: *text
        revision: *text
        deleting: *flag
        blocked: {type: string, description: Why it cannot get its pods}
        members:
          type: array
          items:
            type: object
            properties:
              index: *integer
              sandboxID: *text
              ready: *flag
              pod: *text
              trouble: *text
              task:
                type: object
                properties:
                  state: *text
                  exitCode: *integer
                  reason: *text
                  message: *text
                  container: *text
                  podUID: *text
                  podIndex: *integer
                  restarts: *integer
    Object:
      type: object
      description: A Kubernetes object. `sandbar crds` prints each kind's schema
      required: [apiVersion, kind]
      properties: {apiVersion: *text, kind: *text, metadata: {type: object}}
      additionalProperties: true
    Image:
      type: object
      required: [name, state]
      properties:
        name: *text
        state: {type: string, enum: [imported, pulled, pulling, failed]}
        id: *text
        digest: *text
        bytes: *integer
        lastUsed: *time
        message: *text
