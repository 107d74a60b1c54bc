"""pywa is an independent reading of the Cloud API. It keeps the stand-in, and what we send, honest."""

import httpx
import pytest
from pywa import WhatsApp, handlers, types
from pywa.types import templates

from tests.chat.whatsapp.cloud import APP_SECRET, PHONE_NUMBER_ID, TEMPLATE, TOKEN, VERIFY_TOKEN, signature


@pytest.fixture
def pywa(cloud):
    with httpx.Client(trust_env=False) as session:
        client = WhatsApp(
            phone_id=PHONE_NUMBER_ID,
            token=TOKEN,
            session=session,
            app_secret=APP_SECRET,
            verify_token=VERIFY_TOKEN,
            server=None,
        )
        session.base_url = cloud.url  # Afterwards, since the constructor sets Meta's.
        yield client


def test_pywa_reads_the_payloads_of_the_stand_in_as_we_do(site, cloud, phone, pywa):
    seen = []
    kinds = (handlers.MessageHandler, handlers.CallbackButtonHandler, handlers.MessageStatusHandler)
    pywa.add_handlers(*(kind(lambda _, update: seen.append(update)) for kind in kinds))

    def heard(event):
        body = cloud.payload(event)
        assert pywa.webhook_update_validator(body, signature(body)) is None
        pywa.webhook_update_handler(body)
        return seen.pop()

    card = phone.card(site.propose())
    phone.window = "fail"
    site.propose(payload={"version": "2"})
    site.configure(whatsapp={"template": TEMPLATE})
    template = phone.card(site.propose(payload={"version": "3"}))

    for each in (card, template):
        press = heard(phone.press(each, send=False))
        assert (press.data, press.reply_to_message.id) == (each.buttons[0], each.id)
    for emoji in ("👍", None):
        reaction = heard(phone.react(card, emoji, send=False)).reaction
        assert (reaction.emoji, reaction.message_id) == (emoji, card.id)
    quote = heard(phone.say("sí", quoting=card, send=False))
    assert (quote.text, quote.reply_to_message.id, quote.from_user.wa_id) == ("sí", card.id, phone.wa_id)
    assert heard(cloud.late[0]).error.code == 131047


def test_we_post_what_pywa_would(site, cloud, gabriel, pywa):
    site.configure(whatsapp={"template": TEMPLATE})
    template = gabriel.card(site.propose())
    gabriel.press(template, "reject")
    site.poll()
    card = gabriel.card(site.propose(payload={"version": "2"}))
    note, ours = gabriel.received[1], list(cloud.requests)

    payloads = [templates.QuickReplyButton.params(callback_data=id, index=n) for n, id in enumerate(template.buttons)]
    parameters = [templates.BodyText.params(template.text), *payloads]
    pywa.send_template(gabriel.wa_id, TEMPLATE, templates.TemplateLanguage.ENGLISH, parameters)
    pywa.send_message(gabriel.wa_id, note.text, reply_to_message_id=template.id)
    buttons = map(types.Button, ("Approve", "Request changes", "Reject"), card.buttons)
    pywa.send_message(gabriel.wa_id, card.text, buttons=list(buttons))
    theirs = cloud.requests[3:]
    for component in theirs[0]["template"]["components"]:  # Capitals in pywa, lower case in Meta's reference.
        component |= {key: component[key].lower() for key in ("type", "sub_type") if key in component}
    assert theirs == ours
