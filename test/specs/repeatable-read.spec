# Under REPEATABLE READ, apply is right or fails to serialize, and a new
# transaction then finishes the work.  The contract allows either, so attempt()
# hides which; any other error shows.
#
# Row 1 holds 100; the pending event adds 1 and sets v to 'older'.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, v text, total bigint DEFAULT 0);
	INSERT INTO t VALUES (1, 'start', 100);
	DO $$ BEGIN PERFORM cdc.register('t', sum_columns => 'total'); END $$;
	CREATE PROCEDURE put(id int, version int, v text) LANGUAGE sql AS $$
		SELECT cdc.stage('t', id || '@' || version, version, 'update',
			jsonb_build_object('id', id, 'v', v, 'total', 1)) $$;
	CREATE PROCEDURE attempt() LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM cdc.apply('t');
		EXCEPTION WHEN serialization_failure THEN NULL;
		END $$;
	CALL put(1, 1, 'older');
}

teardown { DROP TABLE t; DROP PROCEDURE put, attempt; }

session frozen
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM FROM t; END $$; }
step stage_own { CALL put(2, 1, 'older'); }
step attempt { CALL attempt(); }
step commit { COMMIT; }

session other
step begin { BEGIN; }
step stage_newer { CALL put(1, 2, 'newer'); CALL put(2, 2, 'newer'); }
step stage_same { CALL put(2, 1, 'older'); }
step apply { DO $$ BEGIN PERFORM cdc.apply('t'); END $$; }
step add_ten { UPDATE t SET total = total + 10; }
step insert_ten { INSERT INTO t VALUES (2, 'writer', 10); }
step other_commit { COMMIT; }
step show { SELECT *, (SELECT count(*) FROM cdc.held) AS held FROM t ORDER BY id; }

# The snapshot still shows the event as pending: 101.
permutation snapshot apply attempt commit apply show
permutation snapshot begin apply attempt other_commit commit apply show

# The snapshot misses newer events: 'newer' twice, with 102 and 2.
permutation snapshot stage_own stage_newer apply attempt commit apply show

# The snapshot misses an id that makes its own event a duplicate: 101 and 1.
permutation apply snapshot stage_own stage_same apply attempt commit apply show

# The snapshot misses an ordinary writer's change: 111; then 101 and 11.
permutation snapshot add_ten attempt commit apply show
permutation snapshot stage_own insert_ten attempt commit apply show
