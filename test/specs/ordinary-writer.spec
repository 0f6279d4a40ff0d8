# An ordinary writer changes the same key while apply runs.  The outcome is that
# of running them one after the other, with no error and nothing held.
#
# The pending events set v to 'event' in row 1, delete row 2 and create row 3.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, v text, own text DEFAULT 'default');
	INSERT INTO t VALUES (1, 'old', 'old'), (2, 'old', 'old');
	INSERT INTO cdc.inbox (target, event_id, version, op, data) VALUES
		('t', 'e1', '1', 'update', jsonb_build_object('id', 1, 'v', 'event')),
		('t', 'e2', '2', 'delete', jsonb_build_object('id', 2)),
		('t', 'e3', '3', 'insert', jsonb_build_object('id', 3, 'v', 'event'));
}

teardown { DROP TABLE t; }

session writer
setup { BEGIN; }
step update { UPDATE t SET own = 'writer'; }
step delete { DELETE FROM t; }
step insert { INSERT INTO t VALUES (3, 'writer', 'writer'); }
step renumber { UPDATE t SET id = id + 10; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session applier
step applier_begin { BEGIN; }
step apply { SELECT received, held FROM cdc.apply('t'); }
step applier_commit { COMMIT; }
step show { SELECT * FROM t ORDER BY id; }

# Row 1 keeps the writer's own column.
permutation update apply commit show

# Row 1 is created again, with the default.
permutation delete apply commit show
permutation delete apply rollback show

# Row 3 is updated instead of inserted.
permutation insert apply commit show
permutation insert apply rollback show

# The rows that moved away are left alone.
permutation renumber apply commit show

# The writer waits for apply, then updates row 1 only.
permutation applier_begin apply update applier_commit commit show
