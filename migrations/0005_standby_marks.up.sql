-- PostgreSQL waits for a synchronous standby only in a transaction that has written to the WAL. To lock one of these
-- rows is such a write, and leaves nothing to vacuum. Each session takes the row of its own process id, so that few
-- share one.
CREATE TABLE halfpast.standby_marks (slot int PRIMARY KEY);
INSERT INTO halfpast.standby_marks SELECT generate_series(0, 1023);
