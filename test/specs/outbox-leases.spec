# Claims pass each other by, and only the present holder ends an attempt.

setup
{
	CREATE TABLE held (who text, id bigint, token uuid);
	CREATE FUNCTION take(who text) RETURNS TABLE (payload jsonb, attempt int) LANGUAGE sql AS $$
		WITH c AS (SELECT * FROM cdc.claim('h')), i AS (INSERT INTO held SELECT who, id, token FROM c)
		SELECT payload, attempt FROM c
	$$;
	CREATE FUNCTION set_lease(lease interval) RETURNS void LANGUAGE sql
		AS $$ SELECT cdc.set_handler('h', 'external', lease => lease, backoff => '0') $$;
	DO $$ BEGIN PERFORM set_lease('1h'), cdc.send('h', '1'); END $$;
}

teardown
{
	DROP TABLE held;
	DROP FUNCTION take, set_lease;
	DELETE FROM cdc.outbox;
	DO $$ BEGIN PERFORM cdc.drop_handler('h'); END $$;
}

session a
step a_begin { BEGIN; }
step a_send { SELECT FROM cdc.send('h', '3'); }
step a_claim { SELECT * FROM take('a'); }
step a_complete { SELECT cdc.complete(id, token) FROM held WHERE who = 'a'; }
step a_extend { SELECT cdc.extend(id, token) FROM held WHERE who = 'a'; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step b_send { SELECT FROM cdc.send('h', '2'); }
step b_claim { SELECT * FROM take('b'); }
step b_complete { SELECT cdc.complete(id, token) FROM held WHERE who = 'b'; }
step b_fail_for_a { SELECT cdc.fail(id, token, 'no') FROM held WHERE who = 'a'; }
step b_commit { COMMIT; }

session clock
step short { SELECT FROM set_lease('1ms'); }
step expire
{
	DO $$ BEGIN
		WHILE EXISTS (SELECT FROM cdc.commands WHERE state = 'running') LOOP END LOOP;
		PERFORM set_lease('1h');
	END $$;
}
step show { SELECT payload, state, attempts FROM cdc.commands ORDER BY id; }

# A claim that is rolled back costs no attempt, and is found again by both.
permutation b_send a_begin a_claim b_claim b_claim a_rollback b_claim
permutation b_send a_begin a_claim a_claim a_claim a_rollback a_claim

# So is a command that commits after later ones were claimed.
permutation b_claim a_begin a_send b_send b_claim b_claim a_commit b_claim

# A former holder neither waits for the new one nor ends its attempt.
permutation short a_claim expire b_begin b_claim a_complete b_commit a_complete a_extend b_complete

# Two reports under one token: the first to commit counts.
permutation a_claim a_begin a_complete b_fail_for_a a_commit show
permutation a_claim a_begin a_complete b_fail_for_a a_rollback show
permutation a_claim a_begin a_extend b_fail_for_a a_commit show

# An old snapshot takes neither what another has claimed since nor what it cannot see.
permutation b_snapshot a_claim a_send b_claim b_commit b_claim
