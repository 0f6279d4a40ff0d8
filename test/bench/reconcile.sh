# cdc.reconcile beside a FULL JOIN over postgres_fdw: time, traffic and memory.
#
#   make bench-reconcile ROWS=1000000 RUNS=3 MEMORY_ROWS=10000000
#
# MEMORY_ROWS=0 leaves out the large table.
# shellcheck shell=bash disable=SC2153 # RUN is the sandbox's

: "${ROWS:=1000000}" "${MEMORY_ROWS:=10000000}" "${RUNS:=3}" "${WORK_MEM:=256MB}"
[[ $ROWS =~ ^[1-9][0-9]{3,}$ && $MEMORY_ROWS =~ ^[0-9]+$ && $RUNS =~ ^[1-9][0-9]*$ ]] ||
	die "ROWS must be a number of at least 1000, and MEMORY_ROWS and RUNS numbers"

# start_comparison ROWS: the source is another database of the same server.
start_comparison() {
	prepare "orders_$1" template0 -v rows="$1" -f "$BENCH/reconcile_orders.sql"
	clone trial "orders_$1"
	run_sql -d trial -v origin="orders_$1" -v rows="$1" -v host="$RUN" -f "$BENCH/reconcile_setup.sql" >/dev/null
}

spoil_every_row() {
	run_sql -d trial -c 'ALTER TABLE orders ALTER quantity TYPE int USING -quantity' -c 'VACUUM ANALYZE orders'
}

# compare LABEL VARIANT EXPECTED SCHEMA [OBSERVER]: sets WALL.  See measure in lib.sh.
compare() {
	local result found

	result=$(run_sql -d trial -v variant="$2" -v schema="$4" -v observer="|${5:-cat >/dev/null}" \
		-f "$BENCH/reconcile_measure.sql")
	read -r WALL found <<<"$result"
	say "$1, $2, $4: $WALL s, $found differences"
	run_sql -c "INSERT INTO results (label, variant, mismatches) VALUES ('$1', '$2', abs($found - $3))"
}

# record LABEL VARIANT COLUMN VALUE
record() {
	run_sql -c "INSERT INTO results (label, variant, $3) VALUES ('$1', '$2', $4)"
}

# measure_both LABEL EXPECTED: the relay that counts bytes is too slow to be timed.
measure_both() {
	local run variant bytes

	for variant in full_join reconcile; do
		exec 7< <(as_server_user perl - "$RUN"/.s.PGSQL.{5433,5432} <"$BENCH/reconcile-relay")
		read -r _ <&7
		compare "$1" "$variant" "$2" relayed
		read -r bytes <&7
		exec 7<&-
		record "$1" "$variant" bytes "$bytes"
	done
	for ((run = 1; run <= RUNS; run++)); do
		for variant in full_join reconcile; do
			compare "$1" "$variant" "$2" direct
			record "$1" "$variant" wall "$WALL"
		done
	done
}

# measure_memory LABEL EXPECTED
measure_memory() {
	PGOPTIONS='-c work_mem=64MB' compare "$1" memory "$2" direct \
		"'$BENCH/peak-memory' \$BACKEND_PID >'$SANDBOX/peak'"
	record "$1" memory 'wall, peak_bytes' "$WALL, $(<"$SANDBOX/peak")"
}

take_measurements() {
	run_sql -c 'ALTER TABLE results ADD bytes bigint'
	start_comparison "$ROWS"
	measure_both "10 of $ROWS" 10
	measure_memory "10 of $ROWS" 10
	spoil_every_row
	measure_both "all of $ROWS" $((ROWS + 3))
	measure_memory "all of $ROWS" $((ROWS + 3))

	((MEMORY_ROWS > 0)) || return 0
	start_comparison "$MEMORY_ROWS"
	measure_memory "10 of $MEMORY_ROWS" 10
	spoil_every_row
	measure_memory "all of $MEMORY_ROWS" $((MEMORY_ROWS + 3))
}

print_report() {
	run_sql -v runs="$RUNS" -f "$BENCH/reconcile_report.sql"
}
