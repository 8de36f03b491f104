#!/bin/sh
# Trust the user's certificates, then install what the base lacks and the packages named as arguments.
set -eu
certificates=/opt/orca/build/certificates
extra=$(cat "$certificates"/*.crt 2>/dev/null || true)

has() { command -v "$1" >/dev/null 2>&1; }

trust() {
    [ "$extra" ] || return 0
    if has update-ca-trust; then
        cp "$certificates"/*.crt /etc/pki/ca-trust/source/anchors/
        update-ca-trust
    elif has update-ca-certificates; then
        mkdir -p /usr/local/share/ca-certificates
        cp "$certificates"/*.crt /usr/local/share/ca-certificates/
        update-ca-certificates >/dev/null 2>&1 # it warns of every root that it has already
    else
        # Enough for the package manager to fetch the tools above.
        mkdir -p /etc/ssl/certs
        echo "$extra" >>/etc/ssl/certs/ca-certificates.crt
    fi
}

wanted=$*
for tool in bash git curl; do
    has "$tool" || wanted="$wanted $tool"
done
has update-ca-certificates || has update-ca-trust || wanted="$wanted ca-certificates"
if ! python3 -c 'import ctypes, ensurepip, sys; assert sys.version_info >= (3, 9)' 2>/dev/null; then
    wanted="$wanted python3"
    ! has apt-get || wanted="$wanted python3-venv"
fi
case " $wanted " in *" npm "*) ! has npm || wanted=$(echo " $wanted " | sed 's/ nodejs npm / /') ;; esac

trust
# shellcheck disable=SC2086
set -- $wanted
if [ $# = 0 ]; then
    exit 0
elif has apt-get; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
    rm -rf /var/lib/apt/lists/*
elif has apk; then
    apk add --no-cache "$@"
elif manager=$(command -v dnf || command -v microdnf); then
    "$manager" install -y --setopt=install_weak_deps=0 "$@"
    "$manager" clean all
else
    echo "the base has none of apt, apk and dnf, and lacks: $*" >&2
    exit 1
fi
trust
