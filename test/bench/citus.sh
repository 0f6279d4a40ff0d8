# cdc.merge into a table on two Citus workers, beside the same into a plain table.
# All three servers run on this machine.  SHARDS is the shard count; default 32.
# shellcheck shell=bash

ALL_SHAPES='A B C D'

: "${SHAPES:=$ALL_SHAPES}" "${SHARDS:=32}" "${WORK_MEM:=256MB}"
SHAPES=${SHAPES^^}
check_choices SHAPES "$ALL_SHAPES"
[[ $SHARDS =~ ^[1-9][0-9]*$ ]] || die "SHARDS must be a positive number"

need_postgres
[[ -e $("$PG_CONFIG" --sharedir)/extension/citus.control ]] || die "Citus is not installed"

WORKER_PORTS=(5433 5434)
SETTINGS="shared_preload_libraries=citus citus.enable_statistics_collection=off
	citus.enable_unsupported_feature_messages=off citus.shard_count=$SHARDS
	max_prepared_transactions=100 ${SETTINGS-}"
SETTINGS=${SETTINGS//$'\n'/ }

start_workers() {
	local port

	for port in "${WORKER_PORTS[@]}"; do
		start_server "$RUN/worker$port" "port=$port" shared_buffers=1GB autovacuum=off jit=off \
			random_page_cost=1.1 checkpoint_timeout=1d max_wal_size=32GB
	done
}

# The second cdc.register moves the state, so that no variant is timed doing it.
distribute_trial() {
	local port

	run_sql -d trial -c 'CREATE EXTENSION citus' -c "SELECT citus_set_coordinator_host('$RUN', $PGPORT)"
	for port in "${WORKER_PORTS[@]}"; do
		run_sql -p "$port" -c 'CREATE DATABASE trial'
		run_sql -p "$port" -d trial -c 'CREATE EXTENSION citus'
		run_sql -d trial -c "SELECT citus_add_node('$RUN', $port)"
	done
	run_sql -d trial -c "SELECT cdc.register('bench.orders')" \
		-c "SELECT create_distributed_table('bench.orders', 'id')" \
		-c "SELECT cdc.register('bench.orders')" -c 'ANALYZE bench.orders, bench.orders_cdc_state'
}

# The nodes keep connections to each other.
drop_trial() {
	local port

	for port in "${WORKER_PORTS[@]}" "$PGPORT"; do
		run_sql -p "$port" -c 'DROP DATABASE trial WITH (FORCE)'
	done
}

take_measurements() {
	local shape template

	start_workers
	prepare_workload
	for shape in $SHAPES; do
		template=workload
		if [[ $shape != A ]]; then
			template=seeded_cdc
			ALSO_DEPENDS_ON=$(find "$SANDBOX/install" -type f -name 'cdc_apply*' | sort) \
				prepare $template workload -v cdc=on -f "$BENCH/register.sql" -f "$BENCH/seed.sql"
		fi
		start_trial $template merge
		measure "$shape plain" merge "${shape,}"
		start_trial $template merge
		distribute_trial >/dev/null
		measure "$shape Citus" merge "${shape,}"
		drop_trial
	done
}

print_report() {
	echo '| Shape | Target | Wall s | Events/s | Coordinator CPU s | Events per coordinator CPU s |'
	echo '|---|---|---|---|---|---|'
	run_sql -c "SELECT format('| %s | %s | %s | %s | %s | %s |', left(label, 1), substr(label, 3),
			fixed(wall, 1), fixed(events / wall, 0), fixed(cpu, 1), fixed(events / cpu, 0))
		FROM results
		JOIN (VALUES ('A', 1e6), ('B', 5e5), ('C', 2e5), ('D', 5e3)) s (shape, events) ON shape = left(label, 1)
		ORDER BY shape, label DESC"
}
