"""Elastic Load Balancing: load balancers, target groups and listeners."""

from .service import Elbv2

__all__ = ["Elbv2"]
