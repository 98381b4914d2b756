#!/bin/sh
# Usage: mend.sh FOLDER COMMAND... A power cut can leave zeros where Redis's last write was going, and Redis will not
# start on such a log. That write was never acknowledged, so it is cut off. Any other damage is left for a person.
for log in "$1"/appendonlydir/*.incr.aof; do
    if [ -s "$log" ] && [ "$(tail -c 1 "$log" | od -An -tu1)" -eq 0 ]; then
        echo y | redis-check-aof --fix "$log"
    fi
done
shift
exec "$@"
