-- A group's step writes in proportion to what it changed. Like retries and dead_letters, the rows of both tables change
-- only together with their state's row in group_states.

-- A state that is too large to rewrite at every step keeps its spans in a journal. The entry whose version is
-- journal_from has them all, and each later one has what the step of its version changed.
ALTER TABLE halfpast.group_states ADD journal_from bigint; -- NULL if the row has the whole state

CREATE TABLE halfpast.group_journals (
    group_id bigint,
    version  bigint,
    consumer text COLLATE "C",
    entry    bytea NOT NULL,
    PRIMARY KEY (group_id, consumer, version)
) WITH (toast_tuple_target = 8160, vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0,
        toast.vacuum_truncate = off, toast.autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_cost_delay = 0);
ALTER TABLE halfpast.group_journals ALTER entry SET STORAGE EXTERNAL, ALTER entry SET STATISTICS 0;

-- The last error of each message that holds up its key or queue, until it is delivered again.
CREATE TABLE halfpast.hold_up_errors (
    group_id bigint,
    "offset" bigint,
    queue    int,
    consumer text COLLATE "C",
    error    text NOT NULL,
    PRIMARY KEY (group_id, consumer, queue, "offset")
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);
