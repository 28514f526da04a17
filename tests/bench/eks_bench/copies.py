"""A large fleet, made in the database by copying one real instance."""

from collections.abc import Callable

# With seven digits after it, an id is as long as a GUID.
PREFIX = "00000000-0000-4000-8000-00000"
# The columns of a copy that are its own, and those that it shares with the original.
_COPIES = {
    "clusters": (
        {"id": "id", "name": "id", "subdomain": "id"},
        "account region parent_zone deployment spec created_at health check_begun_at "
        "findings checked_at",
    ),
    "operations": (
        {"id": "'provision-' || id", "cluster_id": "id", "instance_id": "id"},
        "kind task state description progress requested_at finished_at not_before",
    ),
    "instances": (
        {"id": "id", "cluster_id": "id", "operation_id": "'provision-' || id"},
        "service_id plan_id organization_guid space_guid parameters labels created_at",
    ),
}


def copy_instance(execute: Callable[[str], object], first: int, last: int) -> None:
    for table, (own, shared) in _COPIES.items():
        kept = ", ".join(shared.split())
        execute(
            f"WITH RECURSIVE numbers (n) AS "
            f"(SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last}) "
            f"INSERT INTO {table} ({', '.join(own)}, {kept}) "
            f"SELECT {', '.join(own.values())}, {kept} "
            f"FROM (SELECT '{PREFIX}' || (1000000 + n) AS id FROM numbers) AS copies, "
            f"(SELECT {kept} FROM {table} WHERE id NOT LIKE '%{PREFIX}%') AS original"
        )
