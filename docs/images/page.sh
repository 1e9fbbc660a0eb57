#!/bin/sh
# Makes page.png: the report on a Redis that syncs every write. Run it as root.
# usage: docs/images/page.sh TRACER
set -eu
tracer=$(realpath "$1")
picture=$(realpath "$(dirname "$0")")/page.png
# Not in /tmp, which may be memory, where a sync takes no time.
directory=$(mktemp -d /var/tmp/redis.XXX)
cd "$directory"

# At a real-time priority, so that the picture is of the disk even on a busy machine.
chrt --rr 1 redis-server --port 0 --unixsocket socket --appendonly yes --appendfsync always >/dev/null &
server=$!
trap 'kill $server $load; wait; rm -r "$directory"' EXIT
load=
until redis-cli -s socket ping >/dev/null 2>&1; do sleep 0.1; done
chrt --rr 1 redis-benchmark -s socket -t set -c 8 -l -q >/dev/null 2>&1 &
load=$!

env -u SUDO_UID -u SUDO_GID -u SUDO_USER \
    "$tracer" --why --slow 100us --for 3s --html page.html -p $server
chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
    --user-data-dir=profile --hide-scrollbars --blink-settings=preferredColorScheme=0 \
    --window-size=1200,1160 --screenshot="$picture" page.html 2>/dev/null
