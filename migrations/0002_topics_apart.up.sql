-- The lowest schema version that a binary must know to run on this database. A migration that only adds leaves it alone.
ALTER TABLE halfpast.settings ADD oldest_binary int NOT NULL DEFAULT 2;
