# Prometheus alert rules. Scrape each Sandbar process with a job whose name begins with "sandbar".
groups:
  - name: sandbar
    rules:
      - alert: SandbarDown
        expr: up{job=~"sandbar.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: While no server runs, sandboxes cannot be reached and outlive their deadlines.
      - alert: SandbarApiErrors
        # 501 is a client's request for what is not served.
        expr: |
          sum(rate(sandbar_api_requests_total{status=~"5..", status!="501", route!="GET /health"}[5m]))
            / sum(rate(sandbar_api_requests_total{route!="GET /health"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of API requests fail"
          description: The server's log and each reply's message name the cause.
      - alert: SandbarDiskFull
        expr: sum by (instance) (rate(sandbar_api_requests_total{status="507"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses requests for want of space"
          description: Remove sandboxes, snapshots or images, or give the data folder more room.
      - alert: SandbarSlowCreates
        expr: |
          histogram_quantile(0.95, sum by (le) (
            rate(sandbar_api_request_seconds_bucket{route=~"POST (/v2)?/sandboxes"}[5m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One create in twenty takes over {{ $value | humanizeDuration }}"
          description: Give the templates in use a pool, or a larger one.
      - alert: SandbarSandboxesFailToStart
        expr: sum(increase(sandbar_claim_failures_total[10m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Claimed sandboxes do not become ready
          description: Their creates are answered with the cause. Look for a broken template.
      - alert: SandbarPoolEmpty
        expr: max(sandbar_pools_empty) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pools with no sandbox ready: {{ $value }}"
          description: The dashboard and `sandbar get sbs -A` show which.
      - alert: SandbarGatewayOverloaded
        expr: sum by (breaker) (rate(sandbar_gateway_refusals_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The circuit breaker for {{ $labels.breaker }} refuses traffic"
          description: Raise its --max flag, or add a gateway.
      - alert: SandbarReconcilesFail
        expr: sum by (queue) (rate(sandbar_reconcile_errors_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The controller {{ $labels.queue }} keeps failing"
          description: Its log names the objects and the causes.
      - alert: SandbarControllerBehind
        expr: |
          histogram_quantile(0.95, sum by (queue, le) (rate(sandbar_queue_wait_seconds_bucket[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Work waits {{ $value | humanizeDuration }} for the controller {{ $labels.queue }}"
          description: It lacks CPU or workers, or the API server is slow.
      - alert: SandbarAuditRecordsLost
        expr: increase(sandbar_audit_lost_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log"
          description: It goes on serving. Its log names the cause.

  - name: sandbar-on-kubernetes
    rules:
      - alert: SandbarNoLeader
        expr: max by (lease) (sandbar_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No controller holds the lease {{ $labels.lease }}"
          description: Pools are not refilled, and deadlines are not enforced.
      - alert: SandbarApiServerErrors
        expr: |
          sum(rate(sandbar_kube_requests_total{code=~"5..|429|403|none"}[5m]))
            / sum(rate(sandbar_kube_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to Kubernetes fail"
          description: Check the API server, and the rights of Sandbar's accounts.
