"""EC2's networks, volumes, snapshots and launch templates.

Only the instance types come from moto. Its EC2 backend costs a second and 140 MB to load, and
lacks the tokens, filters, states and dependency checks that are most of what a broker meets.
"""

from .service import Ec2

__all__ = ["Ec2"]
