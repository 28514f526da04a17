# Prometheus alert rules for eks-broker. docs/operators/monitoring.md explains the metrics.
#
# Every replica reports the whole fleet, so the fleet's figures are taken by max, never by sum.
groups:
  - name: eks-broker
    rules:
      - alert: EksBrokerDown
        expr: absent(up{job="eks-broker"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the broker can be scraped.
          description: Clusters keep running, but none is built, checked or bound. Read the broker's log, and check the scrape's login.

      - alert: EksBrokerDatabaseDown
        expr: min by (job) (eks_broker_database_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The broker cannot read its database.
          description: Requests are refused and operations wait. The broker's log gives the cause.

      - alert: EksBrokerDatabaseFull
        expr: min by (job) (eks_broker_database_writable) == 0 and min by (job) (eks_broker_database_up) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The broker can read its database, and cannot write to it.
          description: All work has stopped. Check its disk. The broker's log gives the cause.

      - alert: EksBrokerInstanceUnhealthy
        expr: max by (job, condition) (eks_broker_condition_instances{state="unhealthy", condition!="backups"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Instances that are unhealthy in {{ $labels.condition }}: {{ $value }}."
          description: Their sites may not answer. Each one's page under /admin gives the reason.

      - alert: EksBrokerBackupFailing
        expr: max by (job) (eks_broker_condition_instances{state="unhealthy", condition="backups"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Instances whose latest backup is failed, partial or overdue: {{ $value }}."
          description: Each one's page under /admin gives the cause. Fix that, and run eks-broker backups INSTANCE --take.

      - alert: EksBrokerStaleCatalog
        expr: sum by (job) (increase(eks_broker_stale_catalog_refusals_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: A platform has an earlier catalog, so its creates are refused.
          description: Run cf update-service-broker.

      - alert: EksBrokerChainOfTrustBroken
        expr: max by (job) (eks_broker_dnssec_instances{state="broken"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Instances with a broken DNSSEC chain: {{ $value }}."
          description: Their sites may not resolve, and they cannot be bound. Each one's page under /admin names the broken link and the fix.

      - alert: EksBrokerDataLost
        expr: max by (job) (eks_broker_drift_instances{state="lost"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Instances that have lost something that held data: {{ $value }}."
          description: No repair makes it again. Each one's page under /admin says what is gone.

      - alert: EksBrokerRevocationPending
        expr: max by (job) (eks_broker_oldest_operation_age_seconds{kind="revoke"}) > 15 * 60
        labels: {severity: critical}
        annotations:
          summary: A deleted binding's token may still work.
          description: The broker cannot reach the cluster to revoke it, and keeps trying. /admin shows which instance, and its page says why.

      - alert: EksBrokerOperationBlocked
        expr: max by (job, kind) (eks_broker_operations_blocked) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Blocked {{ $labels.kind }} operations: {{ $value }}."
          description: /admin shows the cause and the fix. An operation goes on once that is fixed, and fails if it stays blocked.

      - alert: EksBrokerOperationFailed
        expr: max by (job, kind) (increase(eks_broker_operations_ended_total{state="failed", kind!~"bind|retire-zone|sweep"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "An operation failed in the last hour: {{ $labels.kind }}."
          description: The instance's page under /admin says why. One that was stopped for a deletion or an update also counts.

      - alert: EksBrokerOperationSlow
        expr: max by (job, kind) (eks_broker_oldest_operation_age_seconds{kind!="revoke"}) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "An operation has run for over four hours: {{ $labels.kind }}."
          description: The timeline on the instance's page under /admin shows which step it waits for.

      - alert: EksBrokerFailedInstanceKept
        expr: max by (job, state) (eks_broker_instances{state=~"create-failed|delete-failed"}) > 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "Instances left in {{ $labels.state }}: {{ $value }}."
          description: What was built bills until the instance is deleted.

      - alert: EksBrokerUpdateFailed
        expr: max by (job) (eks_broker_update_failed_instances) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Instances whose latest update failed: {{ $value }}."
          description: Each may be partly changed, until an update succeeds. Its page under /admin says why it failed.

      - alert: EksBrokerDrift
        expr: max by (job, state) (eks_broker_drift_instances{state=~"repairable|widened|refused"}) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Instances with {{ $labels.state }} drift: {{ $value }}."
          description: Each one's page under /admin lists the drift. Fix what is refused, and run eks-broker repair.

      - alert: EksBrokerChecksInconclusive
        expr: max by (job) (eks_broker_drift_instances{state="unknown"} + eks_broker_dnssec_instances{state="unknown"}) > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: Some instances could not be checked.
          description: A cluster's API, AWS or the resolvers do not answer. The instance's page under /admin says which.

      # Three times the default EKS_BROKER_CHECK_INTERVAL. Raise it with that.
      - alert: EksBrokerChecksOverdue
        expr: max by (job) (eks_broker_oldest_check_age_seconds) > 3 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An instance has not been checked for over three hours.
          description: Its drift and DNSSEC state are out of date. Look in the broker's log for checks that did not end in time.

      - alert: EksBrokerAwsThrottling
        expr: >
          sum by (job, service) (rate(eks_broker_aws_calls_total{outcome="throttled"}[10m]))
          / sum by (job, service) (rate(eks_broker_aws_calls_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} throttles {{ $value | humanizePercentage }} of the broker's calls."
          description: The broker retries them, so operations are only slower. For Route 53, lower EKS_BROKER_ROUTE53_RATE.

      - alert: EksBrokerSupportEnding
        expr: max by (job) (eks_broker_support_ending_instances) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Instances near or past the end of standard Kubernetes support: {{ $value }}."
          description: They cost more once it ends. Ask their teams to raise kubernetes_version, or raise the plan's minimum and upgrade them.
