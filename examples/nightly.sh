#!/bin/sh
# One night's audit, for cron:   30 2 * * *  /path/to/nightly.sh /scans/tonight.csv /models /runs
# It prints only when someone must act, so that cron sends mail only then.
# Any further arguments are options of `audit`, such as --on-alert COMMAND.
set -u
input=$1 models=$2 runs=$3
shift 3
pickglass=${PICKGLASS:-pickglass} # cron's PATH is short: set this to the full path
run="$runs/$(date +%F)"
mkdir -p "$runs" || exit 1

for attempt in 1 2 3; do # status 1 may be a passing fault, and the same command resumes
  "$pickglass" audit "$input" --model "$models" -o "$run" --fail-on-findings "$@" >"$run.log" 2>&1
  status=$?
  [ "$status" -ne 1 ] && break
  [ "$attempt" -lt 3 ] && sleep "${RETRY_SECONDS:-300}"
done

case $status in
0) exit 0 ;;
2) echo "NOTHING WAS INSPECTED: fix the input, and run this again." ;;
3) echo "Some items were not inspected: hold them, and fix or rescan them." ;;
4) echo "Items were flagged: work through the queue and the rolls in $run/report.html." ;;
5) echo "A CONTROL FAILED: hold all of $run/hold.csv, and check the scanner." ;;
*) echo "THE RUN BROKE (status $status): clear the cause, and run this again today to resume." ;;
esac
tail -n 20 "$run.log"
exit "$status"
