#!/bin/sh
# The ways to install an agent. agent.sh, written from its entry in agents.toml, calls them.
set -eu
home=/opt/agent
mkdir -p /usr/local/bin

# pip and npm bring their own roots. These hold the user's too.
for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
    [ ! -e "$bundle" ] || export PIP_CERT="$bundle" NODE_EXTRA_CA_CERTS="$bundle"
done

from_pypi() {
    python3 -m venv "$home"
    "$home/bin/pip" install --no-cache-dir --disable-pip-version-check --progress-bar off "$1"
}

from_npm() {
    npm install --global --prefix "$home" --cache /tmp/npm --engine-strict --no-fund --no-audit "$1"
    rm -rf /tmp/npm
}

from_archive() {
    mkdir -p "$home/bin"
    curl --fail --silent --show-error --location --output /tmp/agent.tar "$(echo "$1" | sed "s/{machine}/$(uname -m)/")"
    python3 -m tarfile --extract /tmp/agent.tar "$home/bin"
    rm /tmp/agent.tar
}

# link NAME PATTERN: put the program on PATH, and see that it starts.
link() {
    # shellcheck disable=SC2086
    set -- "$1" "$home"/$2
    [ -e "$2" ] || { echo "the package has no program at $2" >&2; exit 1; }
    chmod -R a+rX "$home"
    ln -sf "$2" "/usr/local/bin/$1"
    mkdir /tmp/home
    HOME=/tmp/home "/usr/local/bin/$1" --help >/dev/null </dev/null
    rm -rf /tmp/home
}

. /opt/orca/build/agent.sh
