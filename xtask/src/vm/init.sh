#!/busybox sh
# shellcheck shell=dash
# The guest's first process. Makes the host's root its own, read-only, and runs /job/run there.
# If /job/system names a directory of the host, the programs come from there instead.
# The job's output goes to one virtio port and its status to another. A failure here ends in a
# kernel panic, which the host reports with the console's last lines.
set -eu

if [ $# -eq 0 ]; then
    /busybox mkdir /bin /host /new /proc
    /busybox --install -s /bin
    export PATH=/bin
    mkdir -p "/lib/modules/$(uname -r)"
    cp /modules/* "/lib/modules/$(uname -r)"
    mount -t proc proc /proc
    depmod
    for module in /modules/*; do modprobe "$(basename "$module" .ko)"; done
    mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
    if [ -e /job/system ]; then
        system=/host$(cat /job/system)
        mount -t tmpfs -o mode=755 tmpfs /new
        (cd /new && mkdir -p dev etc proc root run sys tmp usr var/tmp)
        cp -P "$system/bin" "$system/lib" "$system/sbin" /new
        mount -o bind "$system/usr" /new/usr
        # sudo wants its files to be root's, and the host's may be a user's.
        cp -R "$system/etc" /new
        for path in usr/bin/sudo usr/libexec/sudo; do
            copy=$(mktemp -d -p /new/var)/sudo
            cp -R "$system/$path" "$copy"
            mount -o bind "$copy" "/new/$path"
        done
        chmod u+s /new/usr/bin/sudo
    else
        mount -o bind /host /new
    fi

    mount -o move /proc /new/proc
    mount -t sysfs sysfs /new/sys
    mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
    mount -t devtmpfs devtmpfs /new/dev
    mkdir /new/dev/pts /new/dev/shm
    mount -t devpts -o ptmxmode=666 devpts /new/dev/pts
    for directory in dev/shm run tmp var/tmp; do mount -t tmpfs tmpfs "/new/$directory"; done
    ln -s /proc/self/fd /new/dev/fd
    ln -s fd/0 /new/dev/stdin
    ln -s fd/1 /new/dev/stdout
    ln -s fd/2 /new/dev/stderr

    # The checkout or the tools may have been under one of those.
    while read -r directory; do
        if [ ! -d "/new$directory" ]; then
            mkdir -p "/new$directory"
            mount -o bind "/host$directory" "/new$directory"
        fi
    done </job/directories

    cp -a /job /busybox /init /new/run/
    # QEMU may not be allowed to read the host's sudoers and shadow files.
    printf 'Defaults !fqdn, !pam_acct_mgmt\nroot ALL=(ALL:ALL) ALL\n' >/new/run/sudoers
    chmod 440 /new/run/sudoers
    if [ -e /new/etc/sudoers ]; then mount -o bind /new/run/sudoers /new/etc/sudoers; fi
    hostname localhost
    ip link set lo up
    exec switch_root /new /run/busybox sh /run/init job
fi

cd /run
./busybox mkfifo -m 666 output
until set -- /dev/vport*; [ $# -eq 2 ]; do ./busybox sleep 0.1; done
./busybox cat output >"$1" &
relay=$!
status=0
./busybox setsid /bin/sh job/run </dev/null >output 2>&1 || status=$?
# What the job left running would keep its output open.
for process in /proc/[0-9]*; do
    case ${process#/proc/} in 1 | "$relay") ;; *) kill -9 "${process#/proc/}" 2>/dev/null || true ;; esac
done
wait "$relay"
echo "$status" >"$2"
./busybox poweroff -f
