#!/usr/bin/env bash
# unpack.sh FOLDER: Debian's mail servers, with whatever they need that this machine lacks.
# Installing them would start services, and the three IMAP servers would remove one another.
set -euo pipefail
umask 022
servers=(postfix opendkim opendmarc dnsmasq-base sasl2-bin dovecot-{core,imapd,lmtpd} cyrus-imapd courier-{imap,authlib-userdb})
lacking=$(for server in "${servers[@]}"; do
    apt-get install --simulate --no-install-recommends "$server" postfix dbconfig-no-thanks || exit
done | awk '$1 == "Inst" { print $2 }')

rm -rf "$1.part" && mkdir -p "$1.part"
(
    cd "$1.part"
    printf '%s\n' "${servers[@]}" $lacking | sort -u | xargs apt-get download -qq -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)"
    for package in *.deb; do dpkg -x "$package" . && rm "$package"; done
    for folder in bin lib sbin; do [ ! -d $folder ] || cp -a $folder usr/; done
)
mv "$1.part" "$1"
