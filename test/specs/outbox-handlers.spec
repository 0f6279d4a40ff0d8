# A session that has used a handler sees each committed change of it at once, in
# any transaction, and no change that was rolled back.

setup
{
	CREATE ROLE regress_outbox;
	GRANT USAGE ON SCHEMA cdc TO regress_outbox;
	DO $$ BEGIN
		PERFORM cdc.set_handler('h', 'external', max_attempts => 1);
		PERFORM cdc.grant_handler('h', 'send', 'regress_outbox');
		PERFORM cdc.grant_handler('h', 'claim', 'regress_outbox');
	END $$;
}

teardown
{
	DELETE FROM cdc.outbox;
	DO $$ BEGIN PERFORM cdc.drop_handler(name) FROM cdc.handlers; END $$;
	DROP OWNED BY regress_outbox;
	DROP ROLE regress_outbox;
}

session app
setup { SET ROLE regress_outbox; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step look { SELECT count(*) FROM cdc.claim('h'); }
step send { SELECT FROM cdc.send('h', '1'); }
step fail { SELECT cdc.fail(id, token, 'no') FROM cdc.claim('h'); }
step done { COMMIT; }
teardown { RESET ROLE; }

session admin
step begin { BEGIN; }
step more_attempts { SELECT FROM cdc.set_handler('h', 'external', max_attempts => 2); }
step revoke { SELECT FROM cdc.revoke_handler('h', 'send', 'regress_outbox'); }
step drop { SELECT FROM cdc.drop_handler('h'); }
step own_send { SELECT FROM cdc.send('h', '2'); }
step own_fail { SELECT cdc.fail(id, token, 'no') FROM cdc.claim('h'); }
step commit { COMMIT; }
step rollback { ROLLBACK; }
step show { SELECT state FROM cdc.commands; }

permutation snapshot send more_attempts fail done show
permutation snapshot send revoke send done
permutation look begin drop send commit
permutation begin more_attempts own_send rollback own_send own_fail show
