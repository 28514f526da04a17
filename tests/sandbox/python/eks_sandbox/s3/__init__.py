"""S3's general purpose buckets, without versions, ACLs or multipart uploads."""
