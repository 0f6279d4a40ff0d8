# The worker's latency, its cost when idle, and its rate beside cdc.apply's.
#
#   PARTS      of latency idle backlog; default all
#   TARGETS    in the database of the first two; default 500
#   DURATION   seconds for each of them; default 30
# shellcheck shell=bash

ALL_PARTS='latency idle backlog'

: "${PARTS:=$ALL_PARTS}" "${TARGETS:=500}" "${DURATION:=30}" "${RUNS:=3}" "${WORK_MEM:=256MB}"
check_choices PARTS "$ALL_PARTS"
[[ "$TARGETS $DURATION $RUNS" =~ ^([1-9][0-9]*\ ?){3}$ ]] || die "TARGETS, DURATION and RUNS must be positive numbers"
SETTINGS="shared_preload_libraries=cdc_apply ${SETTINGS-}"

# record LABEL VARIANT VALUE [MISMATCHES]
record() {
	say "$1, $2: $3"
	run_sql -c "INSERT INTO results (label, variant, wall, mismatches) VALUES ('$1', '$2', $3, ${4:-0})"
}

measure_latency() {
	local figure

	run_sql -d trial -c "CALL probe('$1', $TARGETS, '$DURATION s', '5 ms')"
	for figure in 0.5 0.99 1; do
		record "$1" $figure "$(run_sql -d trial -c "SELECT percentile_disc($figure) WITHIN GROUP (ORDER BY ms)
			FROM latencies WHERE label = '$1'")"
	done
}

# The other target's every batch takes a second.
measure_latency_beside_slow_target() {
	run_sql -d trial >/dev/null <<-'SQL'
		CREATE TABLE slow (id int PRIMARY KEY, n float8 CHECK (pg_sleep(1)::text = ''));
		CREATE VIEW ticks AS SELECT 1 AS id, random() AS n, clock_timestamp() AS version;
		SELECT cdc.schedule_merge('slow', 'ticks', '10 ms', consume => false);
	SQL
	measure_latency 'beside a slow target'
	run_sql -d trial -c 'DROP TABLE slow'
}

# server_ticks PID...: the CPU time of these processes and of all that have ended.
server_ticks() {
	local pid

	for pid; do
		sed 's/.*) //' "/proc/$pid/stat" 2>/dev/null || true
	done | awk '{ ticks += $12 + $13 + $14 + $15 } END { print ticks }'
}

measure_idle() {
	local pids before

	read -ra pids <<<"$(run_sql -c "SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1) || ' ' ||
		string_agg(pid::text, ' ') FROM pg_stat_activity WHERE backend_type LIKE 'cdc_apply%'")"
	before=$(server_ticks "${pids[@]}")
	sleep "$DURATION"
	record idle percent "100.0 * $(($(server_ticks "${pids[@]}") - before)) / $(getconf CLK_TCK) / $DURATION"
}

# timed SQL...: prints the wall and CPU seconds that the commands take in the trial database.
timed() {
	printf '%s\n' 'SELECT * FROM clocks(true) \gset own_' 'SELECT * FROM clocks(false) \gset' \
		'\o /dev/null' "${@/%/;}" '\o' \
		'SELECT round(w.wall - :wall, 4), round(CASE WHEN cdc.pause_reason() IS NULL THEN w.cpu - :cpu
			ELSE own.cpu - :own_cpu END, 4) FROM clocks(false) w, clocks(true) own' |
		run_sql -d trial -F ' '
}

# measure_backlog STAGING VARIANT
measure_backlog() {
	local -A staging=(
		[bulk]="INSERT INTO cdc.inbox SELECT 'bench.orders', uuid_id, version, op, payload FROM bench.ev_a_json"
		[singly]="SELECT count(cdc.stage('bench.orders', uuid_id, version, op::text, payload)) FROM bench.ev_a_json")
	local -A start=([apply]='SELECT cdc.apply()' [worker]='SELECT cdc.resume()')
	local wall cpu

	start_trial workload inbox
	run_sql -d trial -v probes=0 -f "$BENCH/worker.sql" -c 'SELECT cdc.pause()' -c "${staging[$1]}" \
		-c 'TABLE cdc.status' -c CHECKPOINT >/dev/null
	read -r wall cpu < <(timed 'TABLE cdc.status')
	record "$1" status "$wall"
	read -r wall cpu < <(timed "${start[$2]}" 'CALL await_worker()')
	record "$1" "$2 CPU" "$cpu"
	record "$1" "$2" "$wall" "$(run_sql -d trial -c "SELECT bench.mismatches('a')")"
}

take_measurements() {
	local run staging variant

	if contains latency "$PARTS" || contains idle "$PARTS"; then
		clone trial template0
		run_sql -d trial -c 'CREATE EXTENSION cdc_apply' -v probes="$TARGETS" -f "$BENCH/worker.sql" >/dev/null
	fi
	! contains idle "$PARTS" || measure_idle
	! contains latency "$PARTS" || measure_latency alone
	! contains latency "$PARTS" || measure_latency_beside_slow_target
	contains backlog "$PARTS" || return 0

	prepare_workload
	for ((run = 1; run <= RUNS; run++)); do
		for staging in bulk singly; do
			for variant in apply worker; do
				measure_backlog $staging $variant
			done
		done
	done
}

print_report() {
	run_sql -v targets="$TARGETS" -v runs="$RUNS" -f "$BENCH/worker_report.sql"
}
