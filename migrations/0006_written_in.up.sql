-- written_in is the start time of the PostgreSQL that wrote a row, as a name for it. A cursor carries these names, and
-- so can tell without any clock whether a failover has put other messages before it. Rows that are already here take
-- the default as of now, which PostgreSQL records once and does not write into them.
ALTER TABLE halfpast.log ADD written_in timestamptz NOT NULL DEFAULT pg_postmaster_start_time();
-- That of the last row that retention took.
ALTER TABLE halfpast.floors ADD written_in timestamptz;
