"""Stands in for external-dns 0.22.0, with its Ingress source, TXT registry and AWS provider."""
