resource "aws_launch_template" "nodes" {
  count = local.nodes ? 1 : 0
  name  = "${local.name}-nodes"
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
  block_device_mappings {
    device_name = "/dev/xvda"
    ebs {
      encrypted   = true
      volume_type = "gp3"
      volume_size = 50
    }
  }
}

resource "aws_eks_node_group" "main" {
  count           = local.nodes ? 1 : 0
  cluster_name    = aws_eks_cluster.main.name
  node_group_name = "nodes"
  node_role_arn   = aws_iam_role.compute.arn
  subnet_ids      = aws_subnet.private[*].id
  ami_type        = "AL2023_x86_64_STANDARD"
  instance_types  = ["m5.large"]
  launch_template {
    id      = aws_launch_template.nodes[0].id
    version = "1"
  }
  scaling_config {
    min_size     = 2
    desired_size = 2
    max_size     = 6
  }
  node_repair_config {
    enabled = true
  }
  depends_on = [
    aws_iam_role_policy_attachment.compute,
    aws_iam_role_policy_attachment.pod,
    aws_route_table_association.public,
    aws_route_table_association.private,
  ]
}

# Beside the node group. Its pods stay at the end, or the nodes would leak interfaces.
resource "aws_eks_addon" "cni" {
  count                    = local.nodes ? 1 : 0
  cluster_name             = aws_eks_cluster.main.name
  addon_name               = "vpc-cni"
  service_account_role_arn = aws_iam_role.pod["cni"].arn
  preserve                 = true
}

# EKS calls one that comes before its nodes degraded, and is slow to take that back.
resource "aws_eks_addon" "on_nodes" {
  for_each                 = toset(local.nodes ? ["coredns", "metrics-server", "eks-node-monitoring-agent", "aws-ebs-csi-driver"] : [])
  cluster_name             = aws_eks_node_group.main[0].cluster_name
  addon_name               = each.key
  service_account_role_arn = each.key == "aws-ebs-csi-driver" ? aws_iam_role.pod["ebs"].arn : null
}

resource "aws_kms_key" "storage" {
  count                   = local.nodes ? 1 : 0
  enable_key_rotation     = true
  deletion_window_in_days = 7
}

resource "aws_kms_alias" "storage" {
  count         = local.nodes ? 1 : 0
  name          = "alias/${local.name}-storage"
  target_key_id = aws_kms_key.storage[0].id
}
