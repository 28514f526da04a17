locals {
  backup_days = 14
  # The roles of clusters, which must not touch backups.
  cluster_roles = { ArnLike = { "aws:PrincipalArn" = "arn:aws:iam::${local.account}:role/${local.name}-*" } }

  volumes      = "arn:aws:ec2:*:*:volume/*"
  file_systems = "arn:aws:elasticfilesystem:*:*:file-system/*"
  # Nodes' own disks have the cluster's tags too, and are left out.
  selections = local.nodes ? {
    volumes = { resources = [local.volumes], tags = { "ebs.csi.aws.com/cluster" = "true" } }
    files   = { resources = [local.file_systems], tags = {} }
    } : {
    claims = { resources = [local.volumes, local.file_systems], tags = {} }
  }
}

resource "aws_iam_role" "backup" {
  name = "${local.name}-backup"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "backup.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "backup" {
  for_each   = toset(["Backup", "Restores"])
  role       = aws_iam_role.backup.name
  policy_arn = "arn:aws:iam::aws:policy/service-role/AWSBackupServiceRolePolicyFor${each.key}"
}

resource "aws_backup_vault" "main" {
  name = local.name
}

resource "aws_backup_vault_policy" "main" {
  backup_vault_name = aws_backup_vault.main.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Deny"
      Principal = { AWS = "*" }
      Action    = ["backup:DeleteRecoveryPoint", "backup:StartRestoreJob"]
      Resource  = "*"
      Condition = local.cluster_roles
    }]
  })
}

resource "aws_backup_plan" "main" {
  name = local.name
  rule {
    rule_name           = "daily"
    target_vault_name   = aws_backup_vault.main.name
    schedule            = "cron(0 5 ? * * *)"
    start_window        = 180
    completion_window   = 10080 # AWS's default. The provider's is too short.
    recovery_point_tags = local.tags
    lifecycle {
      delete_after = local.backup_days
    }
  }
}

resource "aws_backup_selection" "main" {
  for_each     = local.selections
  name         = each.key
  plan_id      = aws_backup_plan.main.id
  iam_role_arn = aws_iam_role.backup.arn
  resources    = each.value.resources
  condition {
    dynamic "string_equals" {
      for_each = merge(local.tags, each.value.tags)
      content {
        key   = "aws:ResourceTag/${string_equals.key}"
        value = string_equals.value
      }
    }
  }
  # AWS Backup refuses a role that cannot search by tags.
  depends_on = [aws_iam_role_policy_attachment.backup]
}

resource "aws_s3_bucket" "backups" {
  bucket           = "${local.name}-${local.account}-${data.aws_region.current.region}-an"
  bucket_namespace = "account-regional"
}

resource "aws_s3_bucket_policy" "backups" {
  bucket = aws_s3_bucket.backups.bucket
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [for condition in [{ Bool = { "aws:SecureTransport" = "false" } }, local.cluster_roles] : {
      Effect    = "Deny"
      Principal = { AWS = "*" }
      Action    = "s3:*"
      Resource  = [aws_s3_bucket.backups.arn, "${aws_s3_bucket.backups.arn}/*"]
      Condition = condition
    }]
  })
}

resource "aws_s3_bucket_lifecycle_configuration" "backups" {
  bucket = aws_s3_bucket.backups.bucket
  rule {
    id     = "${local.backup_days}-days"
    status = "Enabled"
    filter {
      prefix = "${local.backup_days}-days/"
    }
    expiration {
      days = local.backup_days
    }
  }
}
