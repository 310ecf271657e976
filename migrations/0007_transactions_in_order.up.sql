-- Transactions in order. A commit that waits for an earlier transaction has the state 'waiting', and keeps its half
-- messages. It has no decided_at until it takes effect, so the time for which it is remembered starts only then.
ALTER TABLE halfpast.transactions
    ADD order_key     text COLLATE "C",
    ADD place         bigint,      -- that of its row in chain_links
    ADD waiting_since timestamptz, -- when it was committed, if it had to wait
    ADD waiting_for   text;        -- the id of the transaction that was then first in its chain
ALTER TABLE halfpast.transactions DROP CONSTRAINT transactions_check;
ALTER TABLE halfpast.transactions ADD CONSTRAINT transactions_check
    CHECK ((state IN ('prepared', 'unresolved', 'waiting')) = (messages IS NOT NULL)) NOT VALID;

-- A chain is a producer's transactions with one order key that have neither taken effect nor been rolled back.
CREATE TABLE halfpast.chain_links (
    producer_id    bigint,
    place          bigint,      -- rises in the order in which the prepares were stored
    first_check_at timestamptz, -- as the prepare planned it; NULL once it has been moved up
    bytes          int NOT NULL,
    committed      boolean NOT NULL DEFAULT false,
    order_key      text COLLATE "C",
    id             text COLLATE "C" NOT NULL,
    PRIMARY KEY (producer_id, order_key, place)
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);

-- A chain has a row here only while some commit waits in it.
CREATE TABLE halfpast.waiting_chains (
    producer_id bigint,
    id          bigint NOT NULL,   -- names the job that releases it
    last_commit bigint NOT NULL,   -- the highest place that has been committed
    releasing   boolean NOT NULL,  -- commits at its front wait for nothing but the next step
    order_key   text COLLATE "C",
    topic_ids   bigint[] NOT NULL, -- of its commits; their timers do not fire while it is releasing
    PRIMARY KEY (producer_id, order_key)
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX ON halfpast.waiting_chains (id) WHERE releasing;
