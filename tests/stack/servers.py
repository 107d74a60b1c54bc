"""Two mail sites on real servers. They are set up in the usual places, so this runs only under `inside.sh`.

The company, example.org, has the gateway's mailbox. Its Postfix takes logins on port 587, and OpenDKIM and OpenDMARC
check what comes to port 25. The approvers' provider, example.com, signs what it is given on port 587.
"""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import trustme

from tests.bench import AUTHSERV_ID, GATEWAY, HOST, PASSWORD
from tests.bench.dovecot_config import configuration
from tests.bench.keys import DkimKey
from tests.site import eventually

COMPANY, PROVIDER = "127.0.0.10", "127.0.0.20"
ROOT, MAILDIRS = Path("/run/stack"), Path("/var/mail")
CA_FILE, CERTIFICATE = ROOT / "ca.pem", ROOT / "server.pem"
_MAIL = 8  # Debian's user and group "mail".
_OPENDKIM, _OPENDMARC = 8891, 8893


def start(imap_server):
    """Start everything. Returns the URL of the gateway's mailbox."""
    assert Path("/run/inside-the-stack").exists(), (
        "This would overwrite the machine's own mail setup. Use `make stack`."
    )
    ROOT.mkdir()
    os.chown(MAILDIRS, _MAIL, _MAIL)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(CA_FILE)
    _write(CERTIFICATE, authority.issue_cert(HOST, AUTHSERV_ID).private_key_and_cert_chain_pem.bytes().decode())
    _run(f"saslpasswd2 -p -c -f {ROOT}/logins -u example.org gateway", PASSWORD)
    (ROOT / "logins").chmod(0o644)
    _dns(key := DkimKey(2048))
    _filters(key)
    url, transport = {"dovecot": _dovecot, "cyrus": _cyrus, "courier": _courier}[imap_server]()
    _write("/etc/postfix/sasl/smtpd.conf", f"mech_list: plain login\nsasldb_path: {ROOT}/logins\n")
    _postfix("example.org", COMPANY, transport, "-o smtpd_sasl_auth_enable=yes -o smtpd_tls_security_level=encrypt")
    _postfix("example.com", PROVIDER, "virtual", f"-o mynetworks={HOST},{PROVIDER}")
    return url


def logs():
    ends = {path.name: path.read_text(errors="replace")[-4000:] for path in sorted(ROOT.glob("*.log"))}
    return "\n".join(f"--- {name}\n{end}" for name, end in ends.items())


def _dns(key):
    """It has no upstream, and knows no other name."""
    lines = ["no-resolv", "no-hosts", "local=/#/", "bind-interfaces", f"listen-address={HOST}"]
    for domain, address in (("example.org", COMPANY), ("example.com", PROVIDER)):
        lines += [
            f"host-record=mx.{domain},{address}",
            f"mx-host={domain},mx.{domain}",
            f'txt-record=_dmarc.{domain},"v=DMARC1; p=none"',
            f'txt-record=stack._domainkey.{domain},"{key.record[:250]}","{key.record[250:]}"',
        ]
    _serve(f"dnsmasq -k -C {_write(ROOT / 'dnsmasq.conf', *lines)}", 53)


def _filters(key):
    signing = _write(
        "/etc/opendkim.conf",
        f"Socket inet:{_OPENDKIM}@{HOST}\nUserID opendkim\nNameservers {HOST}",
        f"MTA ORIGINATING\nInternalHosts {_write(ROOT / 'nobody')}",  # It signs only what comes to port 587.
        f"Domain example.org,example.com\nSelector stack\nKeyFile {_write(ROOT / 'dkim.pem', key.pem.decode())}",
        "RequireSafeKeys no\nCanonicalization relaxed/simple\nOversignHeaders From",
    )
    _serve(f"opendkim -f -x {signing}", _OPENDKIM)
    checking = _write(
        "/etc/opendmarc.conf",
        f"Socket inet:{_OPENDMARC}@{HOST}\nUserID opendmarc\nIgnoreHosts {_write(ROOT / 'nobody')}",
        "SPFIgnoreResults true\nSPFSelfValidate false",  # libspf2 passes whatever comes from loopback.
    )
    _serve(f"opendmarc -f -c {checking}", _OPENDMARC)


def _postfix(domain, address, transport, submission):
    home = Path("/var/spool", domain)
    shutil.copytree("/etc/postfix", home / "etc", ignore=shutil.ignore_patterns("*.cf"))
    (home / "queue").mkdir()
    people = ["gateway"] if domain == "example.org" else ["ana", "carla", "gabriel"]
    settings = {
        "compatibility_level": "3.6",
        "queue_directory": home / "queue",
        "data_directory": home / "data",
        "maillog_file": ROOT / f"{domain}.log",
        "maillog_file_prefixes": ROOT,
        "myhostname": f"mx.{domain}",
        "mydestination": "",
        "mynetworks": "",
        "alias_maps": "",
        "inet_protocols": "ipv4",
        "inet_interfaces": address,
        "smtp_bind_address": address,
        "virtual_mailbox_domains": domain,
        "virtual_mailbox_maps": "inline:{" + ",".join(f"{name}@{domain}={name}/" for name in people) + "}",
        "virtual_mailbox_base": MAILDIRS,
        "virtual_transport": transport,
        "virtual_minimum_uid": _MAIL,
        "virtual_uid_maps": f"static:{_MAIL}",
        "virtual_gid_maps": f"static:{_MAIL}",
        "smtpd_tls_cert_file": CERTIFICATE,
        "smtpd_tls_security_level": "may",
        "cyrus_sasl_config_path": "/etc/postfix/sasl",
        "smtpd_milters": f"inet:{HOST}:{_OPENDKIM} inet:{HOST}:{_OPENDMARC}",
        # Whatever is put off is tried again within seconds.
        **dict.fromkeys(["queue_run_delay", "minimal_backoff_time", "maximal_backoff_time"], "2s"),
    }
    _write(home / "etc/main.cf", *(f"{key} = {value}" for key, value in settings.items()))
    signs = f"-o milter_macro_daemon_name=ORIGINATING -o smtpd_milters=inet:{HOST}:{_OPENDKIM}"
    usual = Path("/usr/share/postfix/master.cf.dist").read_text()
    _write(home / "etc/master.cf", usual, f"587 inet n - n - - smtpd {signs} {submission}")
    _run(f"postconf -c {home}/etc -F */*/chroot=n")
    _run(f"postfix -c {home}/etc start")
    _await(address, 587)


# Each IMAP server returns the mailbox's URL, and Postfix's way to deliver there.


def _dovecot():
    users = {"login_user": "dovenull", "internal_user": "dovecot", "internal_group": "dovecot"}
    ports = {"imap_port": 143, "imaps_port": 993}
    text = configuration(_run("dovecot --version"), root=ROOT, uid=_MAIL, gid=_MAIL, **users, **ports)
    _write(ROOT / "passwd", f"{GATEWAY}:{{PLAIN}}{PASSWORD}")
    (ROOT / "mail").symlink_to(MAILDIRS)
    _serve(f"dovecot -F -c {_write(ROOT / 'dovecot.conf', text, 'protocols = imap lmtp')}", 993)
    return f"imaps://{HOST}:993", f"lmtp:unix:{ROOT}/run/lmtp"


def _cyrus():
    """Every folder is under "INBOX.", and the account starts with none."""
    home = MAILDIRS / "cyrus"
    for folder in ("db", "socket", "proc", "lock", "spool", "sieve"):
        (home / folder).mkdir(parents=True)
    _write(
        "/etc/imapd.conf",
        f"configdirectory: {home}\npartition-default: {home}/spool\nsievedir: {home}/sieve",
        "altnamespace: no\nunixhierarchysep: no\nvirtdomains: userid\nautocreate_quota: 0\nautocreate_post: yes",
        f"allowplaintext: yes\nsasl_pwcheck_method: auxprop\nsasl_sasldb_path: {ROOT}/logins",
        f"tls_server_cert: {CERTIFICATE}\ntls_server_key: {CERTIFICATE}",
    )
    programs = "/usr/lib/cyrus/bin"
    _write(
        "/etc/cyrus.conf",
        f'START {{\n recover cmd="{programs}/ctl_cyrusdb -r"\n}}\nDAEMON {{\n idled cmd="{programs}/idled"\n}}',
        f'SERVICES {{\n lmtp cmd="{programs}/lmtpd -a" listen="{HOST}:24" proto="tcp4"',
        f' imaps cmd="{programs}/imapd -s" listen="{HOST}:993" proto="tcp4"\n}}',
    )
    _run(f"chown -R cyrus:mail {home}")
    _serve(f"{programs}/master -p /run/cyrus.pid", 993)
    return f"imaps://{HOST}:993", f"lmtp:inet:{HOST}:24"


def _courier():
    """In clear text, which the gateway allows on loopback. Its folders are under "INBOX." too."""
    home, sockets = MAILDIRS / "gateway", Path("/run/courier/authdaemon")
    for folder in (home / "cur", home / "new", home / "tmp", sockets):
        folder.mkdir(parents=True)
    _run(f"chown -R mail:mail {home}")
    _write("/etc/courier/authdaemonrc", f"authmodulelist=authuserdb\ndaemons=2\nauthdaemonvar={sockets}")
    hashed = _run("openssl passwd -6 -stdin", PASSWORD).strip()
    account = f"{GATEWAY}\tuid={_MAIL}|gid={_MAIL}|home={home}|mail={home}|systempw={hashed}"
    _write("/etc/courier/userdb", account).chmod(0o600)
    _run("makeuserdb")
    daemon = _write(ROOT / "authdaemon", "set -a; . /etc/courier/authdaemonrc; exec /usr/lib/courier/*/authdaemond")
    _serve(f"sh {daemon}")
    eventually((sockets / "socket").exists, 60)
    listen = f"couriertcpd -address={HOST} -maxperip=40 -nodnslookup -noidentlookup 143"
    login = "/usr/lib/courier/courier/imaplogin /usr/bin/imapd Maildir"
    _serve(f"sh {_write(ROOT / 'courier', f'set -a; . /etc/courier/imapd; exec {listen} {login}')}", 143)
    return f"imap://{HOST}:143", "virtual"


def _write(path, *lines):
    (path := Path(path)).write_text("".join(f"{line}\n" for line in lines))
    return path


def _run(command, typed=""):
    done = subprocess.run(command.split(), input=typed, text=True, capture_output=True, timeout=100)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}\n{logs()}"
    return done.stdout


def _serve(command, port=None):
    """Start a server, which ends with the namespace."""
    with (ROOT / "servers.log").open("a") as log:
        subprocess.Popen(command.split(), stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    if port:
        _await(HOST, port)


def _await(host, port):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    try:
        eventually(is_listening, 60)
    except AssertionError:
        raise AssertionError(f"Nothing listens on {host}:{port}.\n{logs()}") from None
