"""AWS Backup, for EBS volumes and EFS file systems."""
