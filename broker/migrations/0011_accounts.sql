-- The operator's name for the account. Every earlier cluster is in the broker's own.
ALTER TABLE clusters ADD COLUMN account_name TEXT NOT NULL DEFAULT 'broker';
-- Where a pool's clusters may be. With none, a broker that had only its own account configured it.
ALTER TABLE warm_pools ADD COLUMN locations TEXT;
