-- The nodes look through the push groups for work that nobody has in hand.
CREATE INDEX groups_push_idx ON halfpast.groups (id) WHERE settings ? 'push';
-- The secret that a rotation replaced, and until when it signs too, in Unix milliseconds.
ALTER TABLE halfpast.producers
    ADD old_secret text NOT NULL DEFAULT '',
    ADD old_secret_until_ms bigint NOT NULL DEFAULT 0;
