"""What `--containers` adds: real pods, and load balancers that carry their traffic."""
