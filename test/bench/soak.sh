# A steady load, with the worker applying and pruning: storage, memory and latency
# must level off.  Retention is a twentieth of the run.
#
#   DURATION   seconds; default 1200
#   RATE       transactions a second, of 50 events each; default 50
# shellcheck shell=bash

: "${DURATION:=1200}" "${RATE:=50}" "${WORK_MEM:=64MB}"
[[ "$DURATION $RATE" =~ ^[0-9]+\ [1-9][0-9]*$ && $DURATION -ge 60 ]] ||
	die "DURATION must be 60 seconds or more, and RATE a positive number"
SETTINGS="shared_preload_libraries=cdc_apply shared_buffers=512MB checkpoint_timeout=5min max_wal_size=2GB \
	autovacuum=on autovacuum_naptime=$((DURATION / 20 < 60 ? DURATION / 20 : 60)) ${SETTINGS-}"

take_measurements() {
	local load probe

	clone trial template0
	run_sql -d trial -c 'CREATE EXTENSION cdc_apply' -v probes=1 -v retention="$((DURATION / 20)) s" \
		-f "$BENCH/worker.sql" -f "$BENCH/soak.sql" >/dev/null
	say "Running for $DURATION seconds"
	pgbench -n -c 2 -R "$RATE" -T "$DURATION" -f - trial <<<'SELECT produce();' >/dev/null &
	load=$!
	run_sql -d trial -c "CALL probe('soak', 1, '$DURATION s', '50 ms')" &
	probe=$!
	run_sql -d trial -c "CALL sample('$DURATION s')"
	wait $load
	wait $probe
	run_sql -d trial -c 'CALL await_worker()'
	run_sql -c "INSERT INTO results (label, variant, mismatches)
		VALUES ('soak', 'worker', $(run_sql -d trial -c 'TABLE mismatches'))"
}

print_report() {
	run_sql -d trial -v duration="$DURATION" -f "$BENCH/soak_report.sql"
}
