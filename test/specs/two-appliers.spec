# Two appliers of one target take turns: each event is applied once, and the
# second sees what the first wrote.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, v text);
	CREATE PROCEDURE put(id int, version int, v text) LANGUAGE sql AS $$
		SELECT cdc.stage('t', id || '@' || version, version, 'update',
			jsonb_build_object('id', id, 'v', v)) $$;
	CALL put(1, 2, 'newer');
}

teardown { DROP TABLE t; DROP PROCEDURE put; }

session s1
setup { BEGIN; }
step s1_apply { SELECT received, applied, stale, duplicates, held FROM cdc.apply('t'); }
step s1_commit { COMMIT; }

session s2
setup
{
	CREATE TEMP VIEW source AS
		SELECT '1@1' AS event_id, 1 AS version, 1 AS id, 'older' AS v;
}
step s2_older { CALL put(1, 1, 'older'); }
step s2_repeat { CALL put(1, 2, 'newer'); }
step s2_apply { SELECT received, applied, stale, duplicates, held FROM cdc.apply('t'); }
step s2_merge
{
	SELECT received, applied, stale, duplicates, held FROM cdc.merge('t', 'source', event_id => 'event_id');
}
step s2_show { TABLE t; SELECT pending, held, applied, stale, duplicates FROM cdc.status; }
teardown { DROP VIEW source; }

# Nothing is left for the second.
permutation s1_apply s2_apply s1_commit s2_show

# The older event is stale, though the newer was not committed when it came.
permutation s1_apply s2_older s2_apply s1_commit s2_show
permutation s1_apply s2_merge s1_commit s2_show

# The repeat is a duplicate.
permutation s1_apply s2_repeat s2_apply s1_commit s2_show
