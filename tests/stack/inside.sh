#!/usr/bin/env bash
# inside.sh FOLDER COMMAND...: run a command on a machine that seems to have the unpacked FOLDER installed.
# That machine is a set of namespaces with only loopback. What is written to its /etc, /run and spools
# is lost when the command ends, and every process in it ends then too.
set -euo pipefail
if [ $$ != 1 ]; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo --preserve-env=IMAP_SERVER)
    exec $as_root unshare --net --mount --uts --ipc --pid --fork --mount-proc --kill-child "$0" "$@"
fi
unpacked=$(realpath "$1")
shift
umask 022
export PATH="$PATH:/usr/sbin"

ip link set lo up
for address in 127.0.0.{10,20}; do ip address add $address/32 dev lo; done  # Postfix wants each on an interface.
for folder in /run /var/mail /var/spool; do mount -t tmpfs -o mode=755 none $folder; done
mkdir /run/etc /run/etc-work
mount -t overlay -o "lowerdir=$unpacked/usr:/usr" none /usr
mount -t overlay -o "lowerdir=$unpacked/etc:/etc,upperdir=/run/etc,workdir=/run/etc-work" none /etc

hostname stack
rm -f /etc/resolv.conf /etc/hosts
echo "nameserver 127.0.0.1" >/etc/resolv.conf
echo "127.0.0.1 localhost stack" >/etc/hosts
for user in postfix postdrop opendkim opendmarc cyrus courier dovecot dovenull; do
    getent group $user >/dev/null || groupadd --system $user
    getent passwd $user >/dev/null || useradd --system --no-log-init --gid $user $user
done
touch /run/inside-the-stack
"$@"
