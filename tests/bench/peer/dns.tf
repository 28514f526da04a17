data "aws_route53_zone" "parent" {
  name = var.zone
}

resource "aws_route53_zone" "main" {
  name          = "${local.name}.${var.zone}"
  force_destroy = true
}

resource "aws_route53_record" "soa" {
  zone_id         = aws_route53_zone.main.id
  name            = aws_route53_zone.main.name
  type            = "SOA"
  ttl             = 60
  records         = ["${aws_route53_zone.main.primary_name_server}. awsdns-hostmaster.amazon.com. 1 7200 900 1209600 60"]
  allow_overwrite = true
}

resource "aws_route53_record" "claim" {
  zone_id = data.aws_route53_zone.parent.id
  name    = "${local.name}._peer.${var.zone}"
  type    = "TXT"
  ttl     = var.ttl
  records = ["cluster=${local.name}"]
}

# Each of these two is destroyed after the record that depends on it, and waits out its TTL.
resource "terraform_data" "ns_ttl" {
  input      = var.ttl
  depends_on = [aws_route53_zone.main]
  provisioner "local-exec" {
    when    = destroy
    command = "sleep ${self.input}"
  }
}

resource "terraform_data" "ds_ttl" {
  input      = var.ttl
  depends_on = [aws_route53_hosted_zone_dnssec.main]
  provisioner "local-exec" {
    when    = destroy
    command = "sleep ${self.input}"
  }
}

resource "aws_route53_record" "ns" {
  zone_id    = data.aws_route53_zone.parent.id
  name       = aws_route53_zone.main.name
  type       = "NS"
  ttl        = var.ttl
  records    = aws_route53_zone.main.name_servers
  depends_on = [terraform_data.ns_ttl]
}

resource "aws_kms_key" "dnssec" {
  region                   = "us-east-1"
  customer_master_key_spec = "ECC_NIST_P256"
  key_usage                = "SIGN_VERIFY"
  deletion_window_in_days  = 7
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Principal = { AWS = "arn:aws:iam::${local.account}:root" }, Action = "kms:*", Resource = "*" },
      {
        Effect    = "Allow"
        Principal = { Service = "dnssec-route53.amazonaws.com" }
        Action    = ["kms:DescribeKey", "kms:GetPublicKey", "kms:Sign", "kms:CreateGrant"]
        Resource  = "*"
      },
    ]
  })
}

resource "aws_kms_alias" "dnssec" {
  region        = "us-east-1"
  name          = "alias/${local.name}-dnssec"
  target_key_id = aws_kms_key.dnssec.id
}

resource "aws_route53_key_signing_key" "main" {
  hosted_zone_id             = aws_route53_zone.main.id
  key_management_service_arn = aws_kms_key.dnssec.arn
  name                       = local.name
}

resource "aws_route53_hosted_zone_dnssec" "main" {
  hosted_zone_id = aws_route53_key_signing_key.main.hosted_zone_id
  depends_on     = [aws_route53_record.ns]
}

resource "aws_route53_record" "ds" {
  zone_id    = data.aws_route53_zone.parent.id
  name       = aws_route53_zone.main.name
  type       = "DS"
  ttl        = var.ttl
  records    = [aws_route53_key_signing_key.main.ds_record]
  depends_on = [terraform_data.ds_ttl]
}
