# A repair never overwrites a change that came while the source was read, and
# never blocks one that comes later.
#
# The source shows 'lost' for rows 1 and 3 and lacks row 2.  Its reader waits at
# a gate, having taken its snapshot.  The target has rows 1 and 2 at version 1.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, v text);
	CREATE TABLE s (LIKE t);
	INSERT INTO s VALUES (1, 'lost'), (3, 'lost');
	CREATE VIEW gated AS SELECT * FROM s WHERE pg_advisory_xact_lock_shared(1) IS NOT NULL;
	CREATE PROCEDURE put(id int, version int, op text) LANGUAGE sql AS $$
		SELECT cdc.stage('t', id || '@' || version, version, op,
			jsonb_build_object('id', id, 'v', 'version ' || version)) $$;
	CREATE PROCEDURE apply() LANGUAGE sql AS $$ SELECT cdc.apply('t') $$;
	CALL put(1, 1, 'insert');
	CALL put(2, 1, 'insert');
	CALL apply();
}

teardown { DROP TABLE t, s CASCADE; DROP PROCEDURE put, apply; }

session repairer
setup { SET client_min_messages = warning; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM FROM t; END $$; }
step repair { SELECT key, kind, pending, repaired FROM cdc.reconcile('t', 'gated', repair => true); }
step end { COMMIT; }

session rival
setup { SET client_min_messages = warning; }
step repair_too { SELECT key, repaired FROM cdc.reconcile('t', 's', repair => true); }

session stream
step close { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step open { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step begin { BEGIN; }
step commit { COMMIT; }
step stage_all { CALL put(1, 3, 'update'); CALL put(2, 3, 'update'); CALL put(3, 3, 'delete'); }
step stage_one { CALL put(1, 3, 'update'); }
step stage_truncate { CALL put(0, 3, 'truncate'); }
step stage_unversioned { SELECT cdc.stage('t', 'u', NULL::int, 'update', jsonb_build_object('id', 1)); }
step apply { SET client_min_messages = error; CALL apply(); }
step prune { DO $$ BEGIN PERFORM cdc.prune('t', tombstones_before => 4); END $$; }
step by_hand { UPDATE t SET v = 'by hand' WHERE id = 1; }
step change_source { UPDATE s SET v = 'newer'; }
step discard { SELECT cdc.discard('t'); }
step show { SELECT * FROM t ORDER BY id; }

# Applied meanwhile, without waiting for the repair: those keys are left alone.
permutation close repair stage_all apply open show
permutation close repair stage_one apply open show
permutation close repair stage_all apply prune open show
permutation close repair stage_truncate apply open show

# Staged or held meanwhile.
permutation close repair stage_all open apply show
permutation close repair stage_unversioned apply open discard show

# Not yet committed when the repair asks for the lock.
permutation begin stage_all apply repair commit show

# Staged, but not yet committed: the events win over the repairs.
permutation begin stage_all repair commit apply show

# An ordinary writer's change, after the target was read.
permutation begin apply by_hand repair commit show

# A repair from a newer source comes first.
permutation close repair change_source repair_too open show

# A snapshot that is behind the stream.
permutation snapshot stage_all apply repair end show
