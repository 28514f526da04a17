-- A cluster's backups when AWS was last asked, for its page.
ALTER TABLE clusters ADD COLUMN backups TEXT;

-- Who let a deletion or an update go on without its last backup.
ALTER TABLE operations ADD COLUMN backup_waived_by TEXT;

-- The spaces, besides its own, that may restore a cluster's backups. It may be long deleted.
CREATE TABLE restore_grants (
    cluster_name TEXT NOT NULL,
    space_guid TEXT NOT NULL,
    granted_by TEXT,
    granted_at BIGINT NOT NULL,
    PRIMARY KEY (cluster_name, space_guid)
);
