# Events that commit while their table is being dropped are held, never lost.

setup
{
	CREATE TABLE t (id int PRIMARY KEY);
	DO $$ BEGIN PERFORM cdc.register('t'); END $$;
}

teardown { DO $$ BEGIN PERFORM cdc.discard(id => id) FROM cdc.held; END $$; }

session producer
setup { BEGIN; }
step stage { INSERT INTO cdc.inbox VALUES ('t', 'late', '1', 'insert', jsonb_build_object('id', 1)); }
step commit { COMMIT; }

session owner
setup { SET client_min_messages = error; }
step drop { DROP TABLE t; }
step apply { SELECT count(*) FROM cdc.apply(); }
step show { SELECT event_id, reason FROM cdc.held; }

permutation stage drop commit apply show
