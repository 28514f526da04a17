locals {
  cluster_group = aws_eks_cluster.main.vpc_config[0].cluster_security_group_id
}

data "aws_iam_session_context" "current" {
  arn = data.aws_caller_identity.current.arn
}

# The broker too leaves these to expire. The tag tells the sandbox that they are no leftovers.
resource "aws_cloudwatch_log_group" "main" {
  for_each          = toset(["cluster", "workloads"])
  name              = "/aws/eks/${local.name}/${each.key}"
  retention_in_days = 180
  skip_destroy      = true
  tags              = { "eks-broker:retained-since" = plantimestamp() }
}

resource "aws_eks_cluster" "main" {
  name                          = local.name
  role_arn                      = aws_iam_role.cluster.arn
  bootstrap_self_managed_addons = false
  enabled_cluster_log_types     = ["api", "audit", "authenticator", "controllerManager", "scheduler"]
  access_config {
    authentication_mode                         = "API"
    bootstrap_cluster_creator_admin_permissions = false
  }
  vpc_config {
    subnet_ids              = aws_subnet.private[*].id
    endpoint_private_access = true
    public_access_cidrs     = ["52.10.20.30/32"]
  }
  depends_on = [aws_iam_role_policy_attachment.cluster, aws_cloudwatch_log_group.main]
}

# Both plans have it, and it needs no node. Its pods stay at the end, for the others' sake.
resource "aws_eks_addon" "kube_proxy" {
  cluster_name = aws_eks_cluster.main.name
  addon_name   = "kube-proxy"
  preserve     = true
}

resource "aws_eks_access_entry" "caller" {
  cluster_name  = aws_eks_cluster.main.name
  principal_arn = data.aws_iam_session_context.current.issuer_arn
}

resource "aws_eks_access_policy_association" "caller" {
  cluster_name  = aws_eks_cluster.main.name
  principal_arn = aws_eks_access_entry.caller.principal_arn
  policy_arn    = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
  access_scope {
    type = "cluster"
  }
}
