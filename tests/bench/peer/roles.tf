locals {
  issuer = trimprefix(aws_eks_cluster.main.identity[0].oidc[0].issuer, "https://")

  cluster_policies = concat(["AmazonEKSClusterPolicy"], local.nodes ? [] : ["AmazonEKSVPCResourceController"])
  compute_policies = local.nodes ? ["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"] : ["AmazonEKSFargatePodExecutionRolePolicy"]

  # The roles that pods assume: each one's service account, managed policy and own actions.
  pod_roles = merge(
    {
      lb-controller = { account = "system:lb-controller", managed = null, actions = ["elasticloadbalancing:RegisterTargets"] }
      external-dns  = { account = "system:external-dns", managed = null, actions = ["route53:ChangeResourceRecordSets"] }
      log-reader    = { account = "bindings:log-reader", managed = null, actions = ["logs:FilterLogEvents"] }
    },
    { for name, role in {
      cni        = { account = "kube-system:aws-node", managed = "AmazonEKS_CNI_Policy", actions = [] }
      ebs        = { account = "kube-system:ebs-csi-controller-sa", managed = "service-role/AmazonEBSCSIDriverPolicy", actions = ["kms:Decrypt"] }
      autoscaler = { account = "system:autoscaler", managed = null, actions = ["autoscaling:SetDesiredCapacity"] }
      fluent-bit = { account = "system:fluent-bit", managed = null, actions = ["logs:PutLogEvents"] }
      scanner    = { account = "system:scanner", managed = null, actions = ["ecr:BatchGetImage"] }
    } : name => role if local.nodes },
  )
}

resource "aws_iam_role" "cluster" {
  name = "${local.name}-cluster"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "eks.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "cluster" {
  for_each   = toset(local.cluster_policies)
  role       = aws_iam_role.cluster.name
  policy_arn = "arn:aws:iam::aws:policy/${each.key}"
}

resource "aws_iam_role" "compute" {
  name = "${local.name}-compute"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = local.nodes ? "ec2.amazonaws.com" : "eks-fargate-pods.amazonaws.com" }
    }]
  })
}

resource "aws_iam_role_policy_attachment" "compute" {
  for_each   = toset(local.compute_policies)
  role       = aws_iam_role.compute.name
  policy_arn = "arn:aws:iam::aws:policy/${each.key}"
}

resource "aws_iam_role_policy" "fargate_logs" {
  count = local.nodes ? 0 : 1
  name  = "own"
  role  = aws_iam_role.compute.name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "logs:PutLogEvents", Resource = "${aws_cloudwatch_log_group.main["workloads"].arn}:*" }]
  })
}

resource "aws_iam_openid_connect_provider" "main" {
  url            = "https://${local.issuer}"
  client_id_list = ["sts.amazonaws.com"]
}

resource "aws_iam_role" "pod" {
  for_each = local.pod_roles
  name     = "${local.name}-${each.key}"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRoleWithWebIdentity"
      Principal = { Federated = aws_iam_openid_connect_provider.main.arn }
      Condition = { StringEquals = { "${local.issuer}:sub" = "system:serviceaccount:${each.value.account}" } }
    }]
  })
}

resource "aws_iam_role_policy_attachment" "pod" {
  for_each   = { for name, role in local.pod_roles : name => role.managed if role.managed != null }
  role       = aws_iam_role.pod[each.key].name
  policy_arn = "arn:aws:iam::aws:policy/${each.value}"
}

resource "aws_iam_role_policy" "pod" {
  for_each = { for name, role in local.pod_roles : name => role.actions if length(role.actions) > 0 }
  name     = "own"
  role     = aws_iam_role.pod[each.key].name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = each.value, Resource = "*" }]
  })
}
