# The AWS resources that the broker makes for a plan with its defaults, with no edge that AWS or
# the safety of DNS does not force. It is the benchmark's peer, and not meant for real use: its
# policies are abridged, and it does no Kubernetes work.

terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

provider "aws" {
  # The sandbox has one address for all buckets.
  s3_use_path_style = true
  # A provider that knows its account reads a bucket's tags from a host named after that account,
  # which is not the sandbox. With these two it asks S3 itself.
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  default_tags {
    tags = local.tags
  }
}

variable "plan" {
  description = "fargate or managed-nodes"
  type        = string
}

variable "zone" {
  description = "The signed parent zone"
  type        = string
}

variable "ttl" {
  description = "Of the NS and DS records, in seconds"
  type        = number
}

data "aws_caller_identity" "current" {}

data "aws_region" "current" {}

locals {
  name    = "peer"
  tags    = { deployment = "peer", cluster = "peer" }
  nodes   = var.plan == "managed-nodes"
  account = data.aws_caller_identity.current.account_id
}
