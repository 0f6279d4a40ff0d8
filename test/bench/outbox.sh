# The outbox beside a plain queue table: when clean, with many blocked commands, and
# with many finished ones that an old snapshot keeps.  Also the worker's delay.
#
#   BLOCKED, PINNED   how many of each, for each handler; default 1000000 and 100000
#   RUNS              how many runs to take the median of; default 15
# shellcheck shell=bash

: "${RUNS:=15}" "${BLOCKED:=1000000}" "${PINNED:=100000}" "${WORK_MEM:=64MB}"
SETTINGS="shared_preload_libraries=cdc_apply max_prepared_transactions=1 ${SETTINGS-}"

PAYLOAD="'{\"order\": 12345, \"customer\": \"someone@example.com\", \"total\": 99.95}'"

# The variants share each script, so that any other load falls on all alike.
QUEUES=(plain outbox 'outbox with keys')

SEND="\\set key random(1, 100000)
	INSERT INTO plain (handler, payload) VALUES ('queue', $PAYLOAD) RETURNING id;
	SELECT cdc.send('queue', $PAYLOAD);
	SELECT cdc.send('keyed', $PAYLOAD, key => :key);"

CONSUME="UPDATE plain SET due = now() + '1h', attempts = attempts + 1, token = gen_random_uuid()
	WHERE id = (SELECT id FROM plain WHERE handler = 'queue' AND due <= now()
				ORDER BY due LIMIT 1 FOR UPDATE SKIP LOCKED)
	RETURNING id, token, attempts, payload \\gset
	DELETE FROM plain WHERE id = :id AND token = :token;
	SELECT id, token, attempt, payload FROM cdc.claim('queue') \\gset
	SELECT cdc.complete(:id, :token);
	SELECT id, token, attempt, payload FROM cdc.claim('keyed') \\gset
	SELECT cdc.complete(:id, :token);"

# time_steps SITUATION SCRIPT STEP...: the script has a statement for each queue and step.
time_steps() {
	local report times queue step rows=()

	report=$(PGOPTIONS='-c synchronous_commit=off -c enable_seqscan=off' \
		pgbench -n -r -M prepared -t "$COMMANDS" -f - trial <<<"$2")
	mapfile -t times < <(awk '/^ +[0-9.]+ +0 +[A-Z]/ { print $1 }' <<<"$report")
	((${#times[@]} == ${#QUEUES[@]} * ($# - 2))) || die "pgbench did not time every step"
	for queue in "${QUEUES[@]}"; do
		for step in "${@:3}"; do
			rows+=(-c "INSERT INTO timings VALUES ('$1', '$queue', '$step', ${times[0]} * 1000)")
			times=("${times[@]:1}")
		done
	done
	run_sql -d trial "${rows[@]}"
}

# Vacuum before each run spares the plain table the entries of earlier ones.
compare() {
	local run

	say "Measuring: $1"
	for ((run = 1; run <= RUNS; run++)); do
		run_sql -d trial -c 'VACUUM plain, cdc.outbox'
		time_steps "$1" "$SEND" send
		time_steps "$1" "$CONSUME" claim complete
	done
}

measure_delay() {
	say "Measuring: the worker's delay"
	pgbench -n -R 100 -t 500 -f - trial >/dev/null \
		<<<"SELECT cdc.send('timed', to_jsonb(clock_timestamp()));"
	until [[ $(run_sql -d trial -c 'SELECT count(*) FROM starts') == 500 ]]; do
		sleep 0.1
	done
}

take_measurements() {
	clone trial template0
	run_sql -d trial -f "$BENCH/outbox.sql" >/dev/null
	measure_delay
	COMMANDS=1000 compare clean

	run_sql -d trial -c "CALL block('queue', $BLOCKED)" -c "CALL block('keyed', $BLOCKED)"
	COMMANDS=1000 compare "$BLOCKED blocked"

	run_sql -d trial -c 'TRUNCATE cdc.outbox' >/dev/null
	run_sql -d trial -c BEGIN -c 'SELECT pg_current_xact_id()' -c "PREPARE TRANSACTION 'old'" >/dev/null
	run_sql -d trial -c "CALL churn($PINNED)"
	COMMANDS=200 compare "$PINNED pinned"
	run_sql -d trial -c "ROLLBACK PREPARED 'old'"
}

print_report() {
	run_sql -d trial -f "$BENCH/outbox_report.sql"
}
