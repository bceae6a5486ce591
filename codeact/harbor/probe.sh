# Describes a task's container, for image.py. It changes nothing there.
echo "machine $(uname -m)"
getconf GNU_LIBC_VERSION 2>/dev/null || { ls /lib/ld-musl-* >/dev/null 2>&1 && echo musl; }

describe='
import asyncio, ctypes, sqlite3, ssl, sys, termios, zlib
assert sys.implementation.name == "cpython" and not sys.abiflags
print("python", sys.version_info[1], sys.executable)'
type -aP python python3 python3.{14,13,12,11,10,9} | while read -r python; do
  "$python" -I -B -c "$describe" 2>/dev/null </dev/null
done
true
