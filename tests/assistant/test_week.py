"""A week of one person with one mail account, as docs/one-account.md tells it. After `serve` there is only mail."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gateway.audit.verify import verify_run
from tests.assistant.model import deploy, error, mail, question, reply
from tests.assistant.phone import Phone, in_days
from tests.bench import AUTHSERV_ID, GATEWAY, HOST
from tests.site import CARLA, GAMA, MALLORY, SOFI, eventually, text_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

ZONE = "America/Argentina/Buenos_Aires"
SCRIPTS = f"""
[scopes.deploy]
approvers = ["{GATEWAY}"]
executor = "script"
command = ["./deploy.sh", "{{files}}/post.md"]

[scopes.pay]
approvers = ["{GATEWAY}"]
executor = "script"
command = ["./pay.sh"]
expires_in = "12s"
unknown_exit_codes = [75]
"""


class Owner(Phone):
    """Knows only what is in the mailbox, and waits for it."""

    def __init__(self, site):
        super().__init__(site, GATEWAY)
        self._read, self._counted = set(), 0

    def gets(self, words, subject=""):
        """The first unread mail from the gateway that has these words."""

        def fits(mail):
            whole = f"{mail['Subject']} {text_of(mail)}"
            unread = mail["X-Approval-Gateway"] and mail["Message-ID"] not in self._read
            return unread and mail["Subject"].startswith(subject) and words.casefold() in whole.casefold()

        found = eventually(lambda: [mail for mail in self.site.bench.messages(GATEWAY) if fits(mail)], 60)[0]
        self._read.add(found["Message-ID"])
        return found

    def has_had(self, count):
        """That many mails from the gateway since the last count, and no more."""

        def new():
            return [mail for mail in self.site.bench.messages(GATEWAY) if mail["X-Approval-Gateway"]][self._counted :]

        eventually(lambda: len(new()) >= count, 60)
        assert len(new()) == count, [f"{mail['From']}: {mail['Subject']}" for mail in new()]
        self._counted += count

    def previews(self, words):
        return self.gets(words, subject="[REVISAR]")

    def answers_with(self, text, mail):
        self.send(self.reply(text, to=mail))


def draft(summary, **fields):
    return mail(**{"scope": "send_email", "summary": summary, "task": summary, "subject": summary} | fields)


def test_a_week_from_the_phone(site, bench, model):
    def received(user, count):
        return eventually(lambda: bench.messages(user)[count - 1 :], 60)[0]

    def will_continue(task):
        model.will(lambda request: task | {"continues": request["open_tasks"][-1]["id"]})

    servers = ("--imap", f"{HOST}:{bench.imaps_port}", "--smtp", f"{HOST}:{bench.smtps_port}")
    trust = ("--ca-file", bench.ca_file, "--authserv-id", AUTHSERV_ID, "--dns-server", f"{HOST}:{bench.dns_port}")
    mine = ("--address", GATEWAY, "--approver", GATEWAY, "--language", "es", "--timezone", ZONE)
    contacts = ("--contact", f"Sofi Pérez <{SOFI}>", "--contact", f"Gama <{GAMA}>")
    assert site.cli("init", "--assistant", "--force", *mine, *contacts, *servers, *trust, input="").returncode == 0
    site.config_file.write_text(site.config_file.read_text() + SCRIPTS)
    site.script('cat "$1" >> published.md')
    site.script("echo paid >> effects.log; exit 75", "pay.sh")
    service, me = site.spawn("serve"), Owner(site)

    # Monday: a question, its answer, a correction and a yes. A note to myself is none of the gateway's business.
    me.send(me.write("comprar yerba", "Nota", to=GATEWAY))
    model.will(question("¿Es la reunión del jueves?"))
    me.send(me.write("", "Avisale a Sofi de la reunión"))
    will_continue(draft("Reunión", to=["Sofi"], body="Nos vemos el jueves. [Agenda](https://example.org/agenda)"))
    me.answers_with("Sí\n\nEnviado desde mi iPhone", me.gets("¿Es la reunión del jueves?"))
    old = me.previews("el jueves")
    model.will(draft("Reunión", to=["Sofi"], body="Nos vemos el viernes."))
    me.answers_with("cambialo al viernes", old)
    me.answers_with("dale", me.previews("el viernes"))
    assert text_of(received(SOFI, 1)).strip() == "Nos vemos el viernes."
    me.gets("Enviado a Sofi Pérez")
    me.has_had(1 + 3)  # The question; two previews and the receipt.
    me.answers_with("dale", old)
    me.gets("no cambió nada")
    me.has_had(1)

    # Tuesday: a forwarded mail is answered, and passed on.
    model.will(draft("Respuesta a Carla", to=[], body="Sí, me sirve.", use_forwarded="reply"))
    forward = me.send(me.forward("contestale que sí"))
    me.answers_with("sí", me.previews("Respuesta a Carla"))
    assert received(CARLA, 1)["In-Reply-To"] == "<2@example.com>"
    me.has_had(2)
    model.will(draft("Reenvío a Sofi", to=["Sofi"], body="Mirá esto.", use_forwarded="forward"))
    me.send(me.follow(forward, "Reenviáselo a Sofi"))
    me.answers_with("mandalo", me.previews("Reenvío a Sofi"))
    assert [part.get_content() for part in received(SOFI, 2).iter_attachments()] == [b"%PDF-1.7"]
    me.has_had(2)

    # Wednesday: the machine dies while the model thinks. One mail for later goes at its time, and one is cancelled.
    calls, gate = len(model.requests), model.will(reply("Nadie lo lee."), held=True)
    me.send(me.write("Mandale a Gama el informe, en un ratito"))
    eventually(lambda: len(model.requests) > calls)
    service.kill()
    service.wait()
    gate.set()
    start = []

    def in_a_moment(_):
        start.append(datetime.now(ZoneInfo(ZONE)).replace(microsecond=0) + timedelta(seconds=6))
        return draft("Informe", to=["Gama"], body="Va el informe.", not_before=f"{start[0]:%Y-%m-%dT%H:%M:%S}")

    model.will(in_a_moment)
    site.spawn("serve")
    me.answers_with("dale", me.previews("Informe"))
    assert received(GAMA, 1)["Date"].datetime >= start[0]
    me.has_had(3)  # The preview, when it will go, and the receipt.
    model.will(draft("Recordatorio", to=["Gama"], body="No te olvides.", not_before=in_days(1)))
    me.send(me.write("Mandale mañana a las 9 un recordatorio a Gama"))
    me.answers_with("dale", later := me.previews("Recordatorio"))
    eventually(lambda: site.state(later["X-Approval-Gateway"]) == "approved")
    model.will(lambda request: reply(f"Queda: {[task['task'] for task in request['open_tasks']]}"))
    me.send(me.write("¿qué tengo pendiente?", subject=""))
    will_continue({"kind": "cancel"})
    me.answers_with("cancelalo", me.gets("Queda: ['Recordatorio']"))
    me.gets("Cancelado: «Recordatorio»")
    me.has_had(4)  # The preview, when it will go, and an answer to each of two messages.

    # Thursday: a post, and changes to it while the model is overloaded.
    model.will(deploy(task="Publicar el post", write_files=[{"name": "post.md", "content": "# Hola\n"}]))
    me.send(me.write("Escribí un post de bienvenida"))
    post = me.previews("Publicar el post")
    for _ in range(3):
        model.will_send(error("overloaded_error", "Overloaded"), 529, {"retry-after": "0"})
    model.will(question("¿Qué título le pongo?"))
    me.answers_with("cambiá el título", post)
    me.gets("Sigo intentando")
    will_continue(deploy(task="Publicar el post", write_files=[{"name": "post.md", "content": "# Bienvenidos\n"}]))
    me.answers_with("Bienvenidos", me.gets("¿Qué título le pongo?"))
    me.answers_with("publicalo", post := me.previews("# Bienvenidos"))
    eventually(lambda: site.state(post["X-Approval-Gateway"]) == "done")
    assert (site.folder / "published.md").read_text() == "# Bienvenidos\n"
    me.has_had(2 + 3)  # The delay and the question; two previews and the receipt.

    # Friday: a word is changed with no model, and several are decided at once.
    bodies = {"Cena": "Cenamos el jueves.", "Libro": "Te devuelvo el libro.", "Factura": "Va la factura."}
    model.will(*(draft(name, to=["Gama"], body=body) for name, body in bodies.items()))
    me.send(me.write("Tres correos para Gama"))
    me.has_had(3)
    calls = len(model.requests)
    me.answers_with("jueves -> viernes", me.previews("Cenamos el jueves"))
    me.previews("Cenamos el viernes")
    me.send(me.write("pendientes", subject=""))
    me.answers_with("aprobar 1 y 3, rechazar 2", me.gets("3 pedidos esperan"))
    received(GAMA, 3)
    sent = {text_of(each).strip() for each in bench.messages(GAMA)[1:]}
    assert (sent, len(model.requests)) == ({"Te devuelvo el libro.", "Cenamos el viernes."}, calls)
    me.has_had(3)  # The new version, the list, and one receipt for all.

    # The weekend: a request expires and is asked again, and nobody but me can tell how it went.
    model.will(deploy(task="Pagar la luz", scope="pay"))
    me.send(me.write("Pagá la luz"))
    me.previews("Pagar la luz")
    me.answers_with("pedir de nuevo", me.gets("pedir de nuevo"))
    me.answers_with("dale", payment := me.previews("Pagar la luz"))
    me.answers_with("sí salió", me.gets("sí salió"))
    eventually(lambda: site.state(payment["X-Approval-Gateway"]) == "done")

    me.has_had(5)  # Two requests, the expiry, the question how it went, and the receipt.

    assert (site.effects(), me.open_runs()) == (["paid"], [])
    assert [len(bench.messages(user)) for user in (SOFI, CARLA, GAMA, MALLORY)] == [2, 1, 3, 0]
    assert not any("yerba" in model.saw(call) or "approve_" in model.saw(call) for call in range(len(model.requests)))
    assert [problem for run in site.run_ids() for problem in verify_run(site.runs / run).problems] == []
