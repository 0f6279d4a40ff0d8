# Peak private memory and time per event as shape A grows.
# shellcheck shell=bash

ALL_VARIANTS='merge inbox sql'

: "${SIZES:=1000000 10000000}" "${VARIANTS:=merge inbox}" "${WORK_MEM:=64MB}"
check_choices VARIANTS "$ALL_VARIANTS"
[[ $SIZES =~ ^[0-9\ ]+$ ]] || die "SIZES must be numbers"

take_measurements() {
	local size variant

	prepare_workload
	for size in $SIZES; do
		prepare "events_$size" workload -v events="$size" -f "$BENCH/resize.sql"
		for variant in $VARIANTS; do
			start_trial "events_$size" "$variant"
			measure "$size" "$variant" a "'$BENCH/peak-memory' \$BACKEND_PID >'$SANDBOX/peak'"
			run_sql -c "UPDATE results SET peak_bytes = $(<"$SANDBOX/peak") WHERE peak_bytes IS NULL"
		done
	done
}

print_report() {
	run_sql -f "$BENCH/memory_report.sql"
}
