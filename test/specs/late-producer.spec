# An event staged first but committed last is not skipped by the applies that
# ran in between.  Every permutation ends with both rows and nothing pending.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, v text);
	DO $$ BEGIN PERFORM cdc.register('t'); END $$;
	CREATE PROCEDURE put(id int, version int, v text) LANGUAGE sql AS $$
		SELECT cdc.stage('t', id || '@' || version, version, 'update',
			jsonb_build_object('id', id, 'v', v)) $$;
}

teardown { DROP TABLE t; DROP PROCEDURE put; }

session slow
setup { BEGIN; }
step slow_stage { CALL put(1, 1, 'slow'); }
step slow_commit { COMMIT; }

session fast
step fast_stage { CALL put(2, 2, 'fast'); }

session applier
step begin { BEGIN; }
step apply { SELECT received, applied, stale, duplicates, held FROM cdc.apply('t'); }
step commit { COMMIT; }
step show { SELECT * FROM t ORDER BY id; SELECT pending, held FROM cdc.status; }

permutation slow_stage fast_stage apply slow_commit apply show

# The producer commits while the applier's transaction is open.
permutation slow_stage fast_stage begin apply slow_commit commit apply show
permutation slow_stage fast_stage begin apply slow_commit apply commit show
