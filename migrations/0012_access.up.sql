ALTER TABLE halfpast.api_keys
    ADD expires_at   timestamptz,
    ADD last_used_at timestamptz, -- to the minute
    ADD ends_with    text COLLATE "C"; -- the key that made this one, if that has an expiry: revoking it revokes this

-- One row for each call that changed something. Work done in steps rewrites its row with each step.
CREATE TABLE halfpast.audit_events (
    id       bigint PRIMARY KEY,
    at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    actor    text COLLATE "C" NOT NULL,
    actor_id text COLLATE "C" NOT NULL, -- empty where there is none, as are the names below
    action   text NOT NULL,
    topic    text COLLATE "C" NOT NULL,
    "group"  text NOT NULL,
    producer text NOT NULL,
    detail   jsonb NOT NULL
);
CREATE INDEX ON halfpast.audit_events (at, id);
CREATE INDEX ON halfpast.audit_events (topic, at, id);
