# A sender and the remover of the key's first command never wait for each other.
# In every order, and however each ends, the right command comes next.

setup
{
	CREATE TABLE held (id bigint, token uuid);
	DO $$ BEGIN
		PERFORM cdc.set_handler('h', 'external', lease => '1h');
		PERFORM cdc.send('h', '"first"', key => 'k');
		INSERT INTO held SELECT id, token FROM cdc.claim('h');
	END $$;
}

teardown
{
	DROP TABLE held;
	DELETE FROM cdc.outbox WHERE state <> 'h';
	DO $$ BEGIN PERFORM cdc.drop_handler('h'); END $$;
}

session sender
setup { BEGIN; }
step send { SELECT FROM cdc.send('h', '"second"', key => 'k'); }
step sent { COMMIT; }
step unsent { ROLLBACK; }

session holder
setup { BEGIN; }
step complete { SELECT cdc.complete(id, token) FROM held; }
step completed { COMMIT; }
step uncompleted { ROLLBACK; }

session other
step begin { BEGIN; }
step claim { SELECT payload FROM cdc.claim('h', 10); }
step third { SELECT FROM cdc.send('h', '"third"', key => 'k'); }
step cancel { SELECT cdc.cancel_command(id) FROM cdc.commands WHERE payload = '"second"'; }
step finish { SELECT cdc.complete(id, token) FROM held; }
step commit { COMMIT; }
step rollback { ROLLBACK; }
step show { SELECT payload, state FROM cdc.commands ORDER BY id; }

permutation send complete completed claim sent show claim
permutation send complete sent claim completed claim
permutation complete send completed claim sent claim
permutation complete send sent claim completed third show claim

# The first command stays, and still blocks.
permutation complete send sent uncompleted claim finish claim
permutation send complete uncompleted sent claim finish claim

# The second never comes.
permutation send complete completed unsent third claim

# The claim that took over is rolled back.
permutation send complete completed sent begin claim rollback claim

# The second is being cancelled when the first ends.
permutation send sent third begin cancel complete completed commit claim
permutation send sent third begin cancel complete completed rollback claim
permutation send sent third complete cancel completed claim
