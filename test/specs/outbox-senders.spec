# Senders of one key or dedupe value wait for each other, and for nobody else.

setup { DO $$ BEGIN PERFORM cdc.set_handler('h', 'external'); END $$; }

teardown
{
	DELETE FROM cdc.outbox;
	DELETE FROM cdc.outbox_dedupe;
	DO $$ BEGIN PERFORM cdc.drop_handler(name) FROM cdc.handlers; END $$;
}

session s1
setup { BEGIN; }
step s1_savepoint { SAVEPOINT before; }
step s1_a { SELECT FROM cdc.send('h', '"s1 a"', key => 'a'); }
step s1_dedupe { SELECT FROM cdc.send('h', '"s1"', dedupe => 'd'); }
step s1_drop { SELECT FROM cdc.drop_handler('h'); }
step s1_undo { ROLLBACK TO before; }
step s1_commit { COMMIT; }
step s1_rollback { ROLLBACK; }

session s2
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step s2_a { SELECT FROM cdc.send('h', '"s2 a"', key => 'a'); }
step s2_b { SELECT FROM cdc.send('h', '"s2 b"', key => 'b'); }
step s2_dedupe { SELECT FROM cdc.send('h', '"s2"', dedupe => 'd'); }
step s2_commit { COMMIT; }

session s3
step reindex { REINDEX INDEX CONCURRENTLY cdc.outbox_due; }
step claim { SELECT payload FROM cdc.claim('h'); }
step show { SELECT payload, state FROM cdc.commands ORDER BY id; }

# Commit order is the order of the key, also for a sender whose snapshot is older.
permutation s1_a s2_b s2_a s1_a s1_commit s2_commit show
permutation s1_a s1_commit s2_a s2_commit show
permutation s1_a s2_a s1_rollback s2_commit show
permutation s1_savepoint s1_a s2_a s1_undo s1_a s2_commit s1_commit show

permutation s1_dedupe s2_dedupe s1_commit s2_commit show
permutation s1_dedupe s2_dedupe s1_rollback s2_commit show

# No command is left without its handler.
permutation s2_a s1_drop s2_commit s1_commit show
permutation s1_drop s2_a s1_commit s2_commit show

# An index that is being rebuilt gets the commands sent meanwhile.
permutation reindex s1_a s1_commit s2_commit claim
