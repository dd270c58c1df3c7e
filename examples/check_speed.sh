#!/bin/sh
# check_speed.sh OLD_COMMAND NEW_COMMAND: a job for CI, which fails if the new one takes over 5% more CPU time.
# It leaves a comment for the pull request in profiles/comment.md, and a page in profiles/changes.html.
set -eu
rm -rf profiles
mkdir -p profiles/old profiles/new

# The two take turns, so that a machine that slows down slows both.
for run in $(seq 20); do
  tperf record -q -o "profiles/old/$run.pftrace" -- sh -c "$1" >/dev/null
  tperf record -q -o "profiles/new/$run.pftrace" -- sh -c "$2" >/dev/null
  [ $((run % 5)) = 0 ] || continue
  status=0
  tperf diff --fail-above 5% --old profiles/old --new profiles/new -o profiles/comment.md || status=$?
  [ $status = 4 ] || break # 4 asks for more runs.
done

tperf diff --old profiles/old --new profiles/new -o profiles/changes.html
exit "$status"
