#!/bin/sh
# The runner image's entry point: hand what orca needs to an ordinary user, and run it as that user.
# A sandbox has its worker's uid, so a worker that stayed root would run every agent as root.
set -eu
uid=${ORCA_UID:-10001}
export HOME=/run/orca

install -d -o "$uid" -g "$uid" -m 700 "$HOME" "$ORCA_HOME"
for secret in /run/secrets/*; do
    [ ! -f "$secret" ] || install -o "$uid" -m 400 "$secret" "$HOME/"
done
groups=--clear-groups
[ ! -S /var/run/docker.sock ] || groups=--groups=$(stat -c %g /var/run/docker.sock)

cd "$HOME"
exec setpriv --reuid "$uid" --regid "$uid" "$groups" --no-new-privs python -m orca "$@"
