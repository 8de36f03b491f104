#!/bin/sh
# Lay out /opt/orca, and put the shims in place of the real shells and git. Safe to run on its own result.
set -eu
cd /opt/orca

python=''
for candidate in /usr/bin/python3 /usr/local/bin/python3 python3; do
    python=$("$candidate" -I -S -c 'import ctypes, os, sys
assert sys.version_info >= (3, 9)
print(os.path.realpath(sys.executable))' 2>/dev/null) && break
done
[ "$python" ] || { echo 'the image has no Python 3.9 or later' >&2; exit 1; }
[ -e /bin/bash ] || { echo 'the image has no /bin/bash' >&2; exit 1; }
ln -sf "$python" python

rm -rf sandbox
cp -R build/sandbox sandbox
rm -rf build/sandbox
./python -I -S -m compileall -q --invalidation-mode unchecked-hash sandbox

mkdir -p bin real /run/orca /tmp /var/tmp
for name in bash sh zsh; do
    [ -e "/bin/$name" ] || continue
    [ -e "real/$name" ] || cp -L "/bin/$name" "real/$name"
    cp "sandbox/shims/$name" "bin/$name"
done

# bash comes last, so that its shim wins where sh is bash. busybox is every other tool too, and stays.
for name in sh zsh bash; do
    [ -e "bin/$name" ] || continue
    file=$(readlink -f "/bin/$name")
    case $file in */busybox | */toybox) continue ;; esac
    cp "bin/$name" "$file.orca"
    mv -f "$file.orca" "$file"
done

if [ -f /usr/bin/git ]; then
    file=$(readlink -f /usr/bin/git)
    [ -e real/git ] || cp "$file" real/git
    cp sandbox/shims/git "$file.orca"
    mv -f "$file.orca" "$file"
fi

# A tmpfs takes its mode from the folder beneath it, and a workdir may lie under /root.
chmod 1777 /run/orca /tmp /var/tmp
[ ! -d /root ] || chmod 755 /root
chmod -R a+rX /opt/orca
