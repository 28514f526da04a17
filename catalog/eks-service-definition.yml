# Platforms remember the ids: never change or reuse one.
version: 1
name: aws-eks-service
id: 7b36b383-b1a0-4c00-bb77-84032bcdc2ca
description: A dedicated Amazon EKS cluster with its own DNSSEC-signed DNS zone
display_name: Amazon EKS
provider_display_name: Amazon Web Services
tags: [aws, eks, k8s, kubernetes]

plans:
  - name: fargate
    id: 90ba9633-49f2-421d-aa13-a6b468c5a761
    description: Every pod runs on AWS Fargate, with no nodes to size or patch
    display_name: Fargate
    free: false
    bullets:
      - Bills for the vCPU and memory of each running pod, system pods included
      - &control-plane Bills by the hour for the EKS control plane, and more once its version leaves standard support
      - &network Bills for one NAT gateway and one load balancer, their public addresses and the traffic through them
      - &dns-and-logs Bills for a Route 53 zone and its queries, a KMS signing key, and CloudWatch logs
      - &efs With efs, bills for the data in the file system
      - &backups Bills for the backups of your data, also for a while after a deletion
      - No DaemonSets, privileged pods or EBS volumes
    properties:
      compute: fargate

  - name: managed-nodes
    id: 573b857c-2390-459c-b514-678a408c41aa
    description: Pods run on an EKS managed group of EC2 nodes, whose type and number you choose
    display_name: Managed nodes
    free: false
    bullets:
      - Bills for each EC2 node and its disk, two m5.large nodes by default
      - *control-plane
      - *network
      - *dns-and-logs
      - Bills for each EBS volume, and the KMS key that encrypts them
      - *efs
      - *backups
    properties:
      compute: managed-nodes

examples:
  - name: Fargate
    description: A cluster with every default, and a key that administers its default namespace
    plan_id: 90ba9633-49f2-421d-aa13-a6b468c5a761
    provision_params: {}
    bind_params: {}
  - name: Nodes with a staging namespace
    description: Up to three nodes, and a key that can only read the namespace staging
    plan_id: 573b857c-2390-459c-b514-678a408c41aa
    provision_params: { mng_max_capacity: 3, namespaces: [staging] }
    bind_params: { namespace: staging, role: view }
