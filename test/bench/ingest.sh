# Shape A as a file of Debezium messages, from COPY to applied.
# shellcheck shell=bash

ALL_VARIANTS='sql_jsonb sql_text messages'

: "${VARIANTS:=$ALL_VARIANTS}" "${RUNS:=3}" "${WORK_MEM:=256MB}"
check_choices VARIANTS "$ALL_VARIANTS"
[[ -z ${PERF-} ]] || need_commands perf:linux-perf

take_measurements() {
	# shellcheck disable=SC2153 # RUN is the sandbox's
	local run variant file=$RUN/messages.csv profile=$OUTPUT/perf-ingest.data

	prepare_workload
	run_sql -d workload -v file="$file" -f "$BENCH/ingest_messages.sql"
	for ((run = 1; run <= RUNS; run++)); do
		say "Run $run of $RUNS"
		for variant in $VARIANTS; do
			start_trial workload "$variant"
			run_sql -d trial -v file="$file" -f "$BENCH/ingest_variants.sql"
			[[ $variant != messages ]] || run_sql -d trial -f "$BENCH/register.sql" >/dev/null
			measure A "$variant" a ${PERF:+"perf record -q -p \$BACKEND_PID -o '$profile' -- cat >/dev/null"}
		done
	done
}

print_report() {
	run_sql -v runs="$RUNS" -f "$BENCH/ingest_report.sql"
}
