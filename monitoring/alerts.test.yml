# promtool test rules monitoring/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - name: each alert fires on its trouble
    interval: 5m
    input_series:
      - {series: 'up{job="eks-broker"}', values: 0x300}
      - {series: 'eks_broker_database_up{job="eks-broker"}', values: 0x300}
      - {series: 'eks_broker_dnssec_instances{job="eks-broker", state="broken"}', values: 1x300}
      - {series: 'eks_broker_dnssec_instances{job="eks-broker", state="unknown"}', values: 1x300}
      - {series: 'eks_broker_drift_instances{job="eks-broker", state="unknown"}', values: 0x300}
      - {series: 'eks_broker_drift_instances{job="eks-broker", state="lost"}', values: 1x300}
      - {series: 'eks_broker_drift_instances{job="eks-broker", state="repairable"}', values: 1x300}
      - {series: 'eks_broker_oldest_operation_age_seconds{job="eks-broker", kind="revoke"}', values: 901x300}
      - {series: 'eks_broker_oldest_operation_age_seconds{job="eks-broker", kind="upgrade"}', values: 14401x300}
      - {series: 'eks_broker_operations_blocked{job="eks-broker", kind="provision"}', values: 1x300}
      - {series: 'eks_broker_operations_ended_total{job="eks-broker", kind="update", state="failed"}', values: 0x295 1x5}
      - {series: 'eks_broker_instances{job="eks-broker", state="create-failed"}', values: 1x300}
      - {series: 'eks_broker_oldest_check_age_seconds{job="eks-broker"}', values: 10801x300}
      - {series: 'eks_broker_aws_calls_total{job="eks-broker", service="EC2", outcome="throttled"}', values: 0+2x300}
      - {series: 'eks_broker_aws_calls_total{job="eks-broker", service="EC2", outcome="ok"}', values: 0+8x300}
      - {series: 'eks_broker_support_ending_instances{job="eks-broker"}', values: 1x300}
      - {series: 'eks_broker_database_up{job="full"}', values: 1x300}
      - {series: 'eks_broker_database_writable{job="full"}', values: 0x300}
      - {series: 'eks_broker_condition_instances{job="eks-broker", condition="targets", state="unhealthy"}', values: 1x300}
      - {series: 'eks_broker_condition_instances{job="eks-broker", condition="backups", state="unhealthy"}', values: 1x300}
      - {series: 'eks_broker_stale_catalog_refusals_total{job="eks-broker"}', values: 0x295 1x5}
      - {series: 'eks_broker_update_failed_instances{job="eks-broker"}', values: 1x300}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 25h
        exp_samples: [{labels: "{}", value: 19}]

  - name: ordinary work raises none
    interval: 5m
    input_series:
      - {series: 'up{job="eks-broker", instance="a"}', values: 1x12}
      - {series: 'up{job="eks-broker", instance="b"}', values: 0x12}
      - {series: 'eks_broker_database_up{job="eks-broker"}', values: 1x12}
      - {series: 'eks_broker_database_writable{job="eks-broker"}', values: 1x12}
      - {series: 'eks_broker_condition_instances{job="eks-broker", condition="nodes", state="progressing"}', values: 1x12}
      - {series: 'eks_broker_stale_catalog_refusals_total{job="eks-broker"}', values: 2x12}
      - {series: 'eks_broker_dnssec_instances{job="eks-broker", state="secure"}', values: 3x12}
      - {series: 'eks_broker_dnssec_instances{job="eks-broker", state="broken"}', values: 0x12}
      - {series: 'eks_broker_drift_instances{job="eks-broker", state="none"}', values: 3x12}
      - {series: 'eks_broker_oldest_operation_age_seconds{job="eks-broker", kind="provision"}', values: 1200x12}
      - {series: 'eks_broker_operations_ended_total{job="eks-broker", kind="update", state="failed"}', values: 4x12}
      - {series: 'eks_broker_oldest_check_age_seconds{job="eks-broker"}', values: 3600x12}
      - {series: 'eks_broker_aws_calls_total{job="eks-broker", service="EC2", outcome="throttled"}', values: 0+1x12}
      - {series: 'eks_broker_aws_calls_total{job="eks-broker", service="EC2", outcome="ok"}', values: 0+99x12}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 1h
        exp_samples: []
