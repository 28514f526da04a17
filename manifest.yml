# What the broker offers, and every version that it pins. This file is built into the binary;
# EKS_BROKER_PAK names another one. Field names follow the brokerpak specification.
packversion: 1
name: eks-broker
version: 0.1.0

# Relative to this file.
service_definitions:
  - catalog/eks-service-definition.yml

# The broker does not start without these.
required_env_variables:
  - AWS_ZONE
  - EKS_BROKER_DEPLOYMENT
  - EKS_BROKER_EGRESS_CIDRS

# A cluster keeps its pins until it is upgraded. Another manifest inherits those that it leaves out.
images:
  # Docker's official image. Docker Hub would count it against the limit that tenants' pulls use up.
  traefik: public.ecr.aws/docker/library/traefik:v3.7.20
  # A shell, for moving restored files into place.
  busybox: public.ecr.aws/docker/library/busybox:1.37.0
  external-dns: registry.k8s.io/external-dns/external-dns:v0.22.0
  aws-load-balancer-controller: public.ecr.aws/eks/aws-load-balancer-controller:v3.5.0
  aws-for-fluent-bit: public.ecr.aws/aws-observability/aws-for-fluent-bit:3.2.1
  # One for each Kubernetes minor. A cluster on another minor gets the nearest.
  cluster-autoscaler-1.32: registry.k8s.io/autoscaling/cluster-autoscaler:v1.32.7
  cluster-autoscaler-1.33: registry.k8s.io/autoscaling/cluster-autoscaler:v1.33.6
  cluster-autoscaler-1.34: registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.5
  cluster-autoscaler-1.35: registry.k8s.io/autoscaling/cluster-autoscaler:v1.35.2
  cluster-autoscaler-1.36: registry.k8s.io/autoscaling/cluster-autoscaler:v1.36.1
  cluster-autoscaler-1.37: registry.k8s.io/autoscaling/cluster-autoscaler:v1.37.0
  # By digest, since Trivy's tags have been hijacked before (GHSA-69fq-xp46-6x23).
  trivy-operator: mirror.gcr.io/aquasec/trivy-operator:0.32.0@sha256:d4a61c4607e2931bd2615bf3bcf8912669d11d194c44c77edd413e6301b50c5b
  trivy: mirror.gcr.io/aquasec/trivy:0.72.0@sha256:cffe3f5161a47a6823fbd23d985795b3ed72a4c806da4c4df16266c02accdd6f
  trivy-node-collector: ghcr.io/aquasecurity/node-collector:0.3.1
  # These three are data. Their tags name a format, and their content is renewed upstream.
  trivy-db: mirror.gcr.io/aquasec/trivy-db:2
  trivy-java-db: mirror.gcr.io/aquasec/trivy-java-db:1
  trivy-checks: mirror.gcr.io/aquasec/trivy-checks:1
  # Later patches than the chart's own, with the same CRDs.
  flux-source-controller: ghcr.io/fluxcd/source-controller:v1.8.5
  flux-kustomize-controller: ghcr.io/fluxcd/kustomize-controller:v1.8.5
  solr-operator: docker.io/apache/solr-operator:v0.9.1
  zookeeper-operator: docker.io/pravega/zookeeper-operator:0.2.15

charts:
  aws-load-balancer-controller: { repository: "https://aws.github.io/eks-charts", version: 3.5.0 }
  aws-for-fluent-bit: { repository: "https://aws.github.io/eks-charts", version: 0.2.0 }
  cluster-autoscaler: { repository: "https://kubernetes.github.io/autoscaler", version: 9.59.0 }
  trivy-operator: { repository: "https://aquasecurity.github.io/helm-charts", version: 0.34.0 }
  flux2: { repository: "https://fluxcd-community.github.io/helm-charts", version: 2.18.3 }
  solr-operator: { repository: "https://solr.apache.org/charts", version: 0.9.1 }
