# A subscription beside a native one and pglogical, all following the same pgbench database.
#
#   VARIANTS      of native pglogical cdc; default all that can run
#   SCALE         of pgbench; default 20
#   TRANSACTIONS  in the backlog; default 200000
#   HUGE          rows of one transaction, for cdc_apply's memory; default 10000000, or 0
# shellcheck shell=bash disable=SC2153 # RUN is the sandbox's

ALL_VARIANTS='native pglogical cdc'

: "${VARIANTS:=$ALL_VARIANTS}" "${SCALE:=20}" "${TRANSACTIONS:=200000}" "${HUGE:=10000000}" "${RUNS:=3}" "${WORK_MEM:=4MB}"
check_choices VARIANTS "$ALL_VARIANTS"
SETTINGS="wal_level=logical shared_buffers=1GB wal_retrieve_retry_interval=10ms max_worker_processes=16 ${SETTINGS-}"

# Which libraries there are is known only once the server has been found.
preload_libraries() {
	if contains pglogical "$VARIANTS" && [[ ! -e $("$PG_CONFIG" --pkglibdir)/pglogical.so ]]; then
		say "pglogical is not installed, and is left out."
		VARIANTS=${VARIANTS/pglogical/}
	fi
	PRELOAD=
	! contains pglogical "$VARIANTS" || PRELOAD=pglogical

	# DROP DATABASE would wait for ever for pglogical's supervisor.
	[[ -z $PRELOAD ]] || RUNS=1
	run_sql -c "ALTER SYSTEM SET shared_preload_libraries = cdc_apply${PRELOAD:+, $PRELOAD}"
	as_server_user pg_ctl restart -s -D "$(run_sql -c 'SHOW data_directory')" -l "$RUN/server.log" </dev/null
}

at_source() {
	run_sql -p 5433 "$@" >/dev/null
}

start_source() {
	local plugins=()

	[[ $(as_server_user postgres --describe-config) != *output_plugin_libraries* ]] ||
		plugins=('output_plugin_libraries=pgoutput,pglogical_output')
	PGPORT=5433 SETTINGS='' start_server "$RUN/source" port=5433 wal_level=logical shared_buffers=1GB max_wal_size=16GB \
		synchronous_commit=off "shared_preload_libraries=$PRELOAD" client_min_messages=warning "${plugins[@]}"
	pgbench -p 5433 -iq -s "$SCALE" 2>/dev/null
	at_source -c 'ALTER TABLE pgbench_history REPLICA IDENTITY FULL' \
		-c 'CREATE TABLE marks (id int PRIMARY KEY)' -c 'CREATE PUBLICATION everything FOR ALL TABLES'
	[[ -z $PRELOAD ]] || at_source <<-SQL
		DROP PUBLICATION everything;
		CREATE PUBLICATION everything FOR TABLES IN SCHEMA public;
		CREATE EXTENSION pglogical;
		SELECT pglogical.create_node('source', 'host=$RUN port=5433 dbname=postgres');
		SELECT pglogical.replication_set_add_table(
			CASE tablename WHEN 'pgbench_history' THEN 'default_insert_only' ELSE 'default' END, tablename::regclass)
		FROM pg_tables WHERE schemaname = 'public';
	SQL
}

# timed LABEL VARIANT: runs that variant's command for the label, and waits for its effect.
timed() {
	local wall cpu

	run_sql -c CHECKPOINT
	read -r wall cpu < <(run_sql -d "$2" -F ' ' -v variant="$2" -v label="$1" -f "$BENCH/subscribe_measure.sql")
	say "$1, $2: $wall s, $cpu s CPU"
	run_sql -c "INSERT INTO results (label, variant, wall, cpu, mismatches) VALUES ('$1', '$2', $wall, $cpu, $(differs "$2"))"
}

differs() {
	local sums='SELECT (SELECT (count(*), sum(aid::bigint * abalance)) FROM pgbench_accounts),
		(SELECT sum(tid * tbalance::bigint) FROM pgbench_tellers), (SELECT (count(*), sum(delta)) FROM pgbench_history)'

	[[ $(run_sql -d "$1" -c "$sums") == "$(run_sql -p 5433 -c "$sums")" ]] && echo 0 || echo 1
}

command_of() {
	run_sql -d "$1" <<<"SELECT sql FROM bench.commands WHERE (variant, label) = ('$1', '$2') \\gexec" >/dev/null
}

measure_memory() {
	local rows pid

	at_source -c 'CREATE TABLE huge (id int PRIMARY KEY, body text)'
	for rows in $((HUGE / 10)) "$HUGE"; do
		run_sql -d cdc -c "CALL cdc.sync('s')"
		pid=$(run_sql -c "SELECT pid FROM pg_stat_activity WHERE backend_type = 'cdc_apply subscriptions'")
		at_source -c "INSERT INTO huge SELECT $rows + n, md5(n::text) FROM generate_series(1, $rows) n"
		run_sql -c "INSERT INTO results (label, variant, peak_bytes)
			VALUES ('$rows', 'memory', $(run_sql -d cdc -c "CALL cdc.sync('s')" | "$BENCH/peak-memory" "$pid"))"
	done
}

take_measurements() {
	local run variant

	preload_libraries
	start_source
	for ((run = 1; run <= RUNS; run++)); do
		for variant in $VARIANTS; do
			((run == 1)) || command_of "$variant" drop
			run_sql -c "DROP DATABASE IF EXISTS $variant WITH (FORCE)" -c "CREATE DATABASE $variant"
			[[ $variant == cdc ]] || pg_dump -p 5433 -s -t 'public.*' --no-publications | run_sql -d "$variant" >/dev/null
			run_sql -d "$variant" -v variant="$variant" -v host="$RUN" -f "$BENCH/subscribe.sql" >/dev/null
			timed copy "$variant"
			command_of "$variant" pause
		done
		pgbench -p 5433 -n -M prepared -c 4 -t $((TRANSACTIONS / 4)) >/dev/null
		at_source -c 'INSERT INTO marks SELECT coalesce(max(id), 0) + 1 FROM marks' -c CHECKPOINT
		for variant in $VARIANTS; do
			timed backlog "$variant"
			command_of "$variant" pause
		done
	done
	for variant in $VARIANTS; do
		command_of "$variant" backlog
		run_sql -c "INSERT INTO results (label, variant, wall)
			VALUES ('latency', '$variant', $(run_sql -d "$variant" -c 'CALL bench.latency(NULL)'))"
		[[ $variant == cdc ]] || command_of "$variant" drop
	done
	((HUGE == 0)) || ! contains cdc "$VARIANTS" || measure_memory
	! contains cdc "$VARIANTS" || command_of cdc drop
}

print_report() {
	run_sql -v scale="$SCALE" -v transactions="$TRANSACTIONS" -v runs="$RUNS" -f "$BENCH/subscribe_report.sql"
}
