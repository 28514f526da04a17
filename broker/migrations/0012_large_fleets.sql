-- In microseconds: when the calls to Route 53 so far would have ended, had they been spread evenly.
CREATE TABLE route53_rates (account_name TEXT PRIMARY KEY, spent_until BIGINT NOT NULL);

-- What metrics count of the latest check, so that they need not read each.
ALTER TABLE clusters ADD COLUMN findings TEXT;
ALTER TABLE clusters ADD COLUMN checked_at BIGINT;

-- 1 once the steps have been taken from its progress.
ALTER TABLE operations ADD COLUMN steps_expired BIGINT NOT NULL DEFAULT 0;
CREATE INDEX operations_with_steps ON operations (finished_at) WHERE steps_expired = 0;

-- Rows with documents span several pages. These hold all that is read of the whole fleet.
CREATE INDEX clusters_listed ON clusters
    (id, account_name, account, region, name, subdomain, parent_zone, concern, hibernated, findings, checked_at);
CREATE INDEX operations_not_succeeded ON operations (id, kind, state) WHERE state <> 'succeeded';
CREATE INDEX operations_by_kind ON operations (kind, state);
CREATE INDEX clusters_by_next_check ON clusters (check_again_at) WHERE check_again_at IS NOT NULL;
CREATE INDEX clusters_by_schedule ON clusters (schedule_due_at) WHERE schedule_due_at IS NOT NULL;
