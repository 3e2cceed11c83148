#!/bin/sh
# Run the job in this folder. A quiet night prints nothing, so cron sends no mail.
# A change prints the findings and exits with 3. Warnings and failures are printed too.
cd "$(dirname "$0")" || exit 1
hsim=${HSIM:-hsim}

printed=$("$hsim" run job.toml 2>&1)
code=$?
printf '%s\n' "$printed" >>nightly.log
if [ $code -ne 0 ] && [ $code -ne 3 ]; then
    printf '%s\n' "$printed"
    exit $code
fi
printf '%s\n' "$printed" | grep 'Note: '
[ -d monitor.zarr ] || exit 0

# Each change is told once, even if a later tree has arrived in the same run.
latest=$("$hsim" summarize monitor.zarr --json | grep -o '"latest_change": "[^"]*"')
[ "$latest" = "$(cat told 2>/dev/null)" ] && exit 0
"$hsim" summarize monitor.zarr && printf '%s\n' "$latest" >told
exit 3
