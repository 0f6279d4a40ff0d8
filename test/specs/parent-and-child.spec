# A parent and its child are applied at the same time, so that neither call can
# see the other's work.  The child must not stay held: by the next apply it is
# in, with no retry by an operator.

setup
{
	CREATE TABLE parent (id int PRIMARY KEY);
	CREATE TABLE child (id int PRIMARY KEY, parent_id int NOT NULL REFERENCES parent);
	INSERT INTO cdc.inbox (target, event_id, version, op, data) VALUES
		('parent', 'e1', '1', 'insert', jsonb_build_object('id', 1)),
		('child', 'e2', '2', 'insert', jsonb_build_object('id', 1, 'parent_id', 1));
}

teardown { DROP TABLE child, parent; }

session s1
setup { SET client_min_messages = error; }
step s1_begin { BEGIN; }
step s1_parent { DO $$ BEGIN PERFORM cdc.apply('parent'); END $$; }
step s1_all { DO $$ BEGIN PERFORM cdc.apply(); END $$; }
step s1_commit { COMMIT; }

session s2
setup { SET client_min_messages = error; }
step s2_begin { BEGIN; }
step s2_child { DO $$ BEGIN PERFORM cdc.apply('child'); END $$; }
step s2_all { DO $$ BEGIN PERFORM cdc.apply(); END $$; }
step s2_commit { COMMIT; }
step show { SELECT count(*) AS children, (SELECT count(*) FROM cdc.held) AS held FROM child; }

# The child is tried while its parent is not yet committed.
permutation s1_begin s1_parent s2_child s1_commit s2_all show

# The parent comes while the child's hold is not yet committed.
permutation s2_begin s2_child s1_parent s2_commit s2_all show

# Calls for every target do not deadlock with each other.
permutation s1_begin s1_all s2_all s1_commit show
