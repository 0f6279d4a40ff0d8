# A delta is added to what an ordinary writer committed meanwhile, not to the
# value that apply first saw.
#
# The pending events add 1 to row 1, which holds 100, and to row 2, a new one.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, total bigint DEFAULT 0);
	INSERT INTO t VALUES (1, 100);
	DO $$ BEGIN PERFORM cdc.register('t', sum_columns => 'total'); END $$;
	INSERT INTO cdc.inbox (target, event_id, version, op, data)
		SELECT 't', 'e' || id, id, 'update', jsonb_build_object('id', id, 'total', 1)
		FROM generate_series(1, 2) id;
}

teardown { DROP TABLE t; }

session writer
setup { BEGIN; }
step add_ten { UPDATE t SET total = total + 10 WHERE id = 1; }
step delete { DELETE FROM t WHERE id = 1; }
step insert_ten { INSERT INTO t VALUES (2, 10); }
step commit { COMMIT; }

session applier
step apply { SELECT received, held FROM cdc.apply('t'); }
step show { SELECT array_agg(total ORDER BY id) AS totals FROM t; }

# 111 and 1.
permutation add_ten apply commit show

# 1 and 1.
permutation delete apply commit show

# 101 and 11: the delta of row 1 is not added again when row 2 is retried.
permutation insert_ten apply commit show
