#!/bin/sh
# Run the job in this folder. A quiet night prints nothing, so cron sends no mail.
# A change prints the findings and exits with 3. A failure prints what the job printed.
cd "$(dirname "$0")" || exit 1
hsim=${HSIM:-hsim}

printed=$("$hsim" run job.toml 2>&1)
code=$?
printf '%s\n' "$printed" >>nightly.log
case $code in
0) printf '%s\n' "$printed" | grep '^Note:' ;;
3) "$hsim" summarize monitor.zarr ;;
*) printf '%s\n' "$printed" ;;
esac
exit $code
