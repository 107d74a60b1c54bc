"""Attributions and header blocks beyond those of `clients.py`: each must let a yes through, and make none."""
# ruff: noqa: E501

import pytest

from gateway.replies import read_reply
from tests.replies.clients import GATEWAY, PERSON, mail, marked, parts, request

SUBJECT, TEXT, _ = parts(request())
ADDRESS = "approvals@example.org"
ATTRIBUTIONS = [
    f"2026-03-03 9:05 GMT-03:00 {GATEWAY}:",
    f"On 3 Mar 2026, at 09:05, {ADDRESS} wrote:",
    "On Tue, 2026-03-03 at 09:05 +0000, Approvals wrote:",
    f"On March 3, 2026 9:05:11 a.m. GMT-03:00, {GATEWAY} wrote:",
    f'On 3/3/26, 9:05 AM, "Approvals" <{ADDRESS} <mailto:{ADDRESS}>> wrote:',
    f"On Tue, Mar 3, 2026 at 9:05 AM, Approvals <[{ADDRESS}](mailto:{ADDRESS})> wrote:",
    f"On Tue, Mar 3, 2026 at 9:05 AM, Approvals\n<{ADDRESS}> wrote:",
    "On 2026-03-03T09:05:11+0000, Approvals wrote:",
    f"On Tue 3 Mar 2026 at 09.05, {GATEWAY}\nwrote:",
    "On 26/03/03 09:05AM, Approvals wrote:",
    f"{GATEWAY} writes:",
    "Approvals wrote on 03/03/2026 09:05:",
    "Approvals wrote:",
    f"Quoting {GATEWAY}:",
    f"Mar 3, 2026, 09:05 by {ADDRESS}:",
    f"‐‐‐‐‐‐‐ Original Message ‐‐‐‐‐‐‐\nOn Tuesday, March 3rd, 2026 at 9:05 AM, {GATEWAY} wrote:",
    "El 03/03/2026 a las 09:05 a. m., Approvals escribió:",
    f"El martes, 3 de marzo de 2026 a las 09:05, {GATEWAY} escribió:",
    "El Tue, Mar 03, 2026 at 09:05:11AM -0300, Approvals escribió:",
    f"Em terça-feira, 3 de março de 2026 às 09:05:11 BRT, {GATEWAY} escreveu:",
    f"No dia 03/03/2026, às 09:05, {GATEWAY} escreveu:",
    f"A terça, 3/03/2026, 09:05, {GATEWAY} escreveu:",
    f"Na terça-feira, 3 de março de 2026 às 09:05, {GATEWAY} escreveu:",
    f"Le mardi 3 mars 2026 à 09:05:11 UTC+1, {GATEWAY} a écrit :",
    f"Le mar. 3 mars 2026 à 9 h 05, {GATEWAY} a\nécrit\xa0:",
    f"Am Dienstag, 3. März 2026 um 09:05:11 MEZ hat {GATEWAY} Folgendes geschrieben:",
    f"{GATEWAY} hat am 03.03.2026 09:05 CET geschrieben:",
    "Am Dienstag, dem 03.03.2026 um 09:05 +0100 schrieb Approvals:",
    f"Il martedì 3 marzo 2026 alle ore 09:05:11 CET, {GATEWAY} ha scritto:",
    f"martedì 3 marzo 2026 09:05, {GATEWAY} ha scritto:",
    f"Il giorno 3 mar 2026, alle ore 09:05, {GATEWAY} ha\nscritto:",
    f"From: Approvals [mailto:{ADDRESS}]\nSent: 03 March 2026 09:05\nTo: Benítez, Lucía\nSubject: {SUBJECT}\nImportance: High",
    f"*From:* {GATEWAY}\n*Sent:* Tuesday, March 3, 2026 9:05 AM\n*To:* {PERSON}\n*Subject:* [EXTERNAL] {SUBJECT}",
    f"From: Approvals<mailto:{ADDRESS}>\nSent: \u200e3/\u200e3/\u200e2026 9:05\nTo: 'lucia'\nCc: Ana Paz <a@example.com>;\n b@example.com\nSubject: {SUBJECT}",
    f"From: {ADDRESS} <{ADDRESS}> on behalf of {GATEWAY}\nDate: Tuesday, March 3, 2026 at 9:05\u202fAM\nTo: {PERSON}\nSubject: {SUBJECT}",
    f"De: {GATEWAY}\nEnviado: Tuesday, March 3, 2026 9:05:11 AM\nPara: {PERSON}\nAsunto: {SUBJECT}",
    f"De: {GATEWAY}\nEnviadas: 3 de março de 2026 09:05\nPara: {PERSON}\nAssunto: {SUBJECT}",
    f'Gesendet: Dienstag, 03. März 2026 um 09:05 Uhr\nVon: "Approvals" <{ADDRESS}>\nAn: {PERSON}\nBetreff: {SUBJECT}',
    f"-----Message d'origine-----\nDe : {GATEWAY} \nEnvoyé : mardi 3 mars 2026 09:05\nÀ : {PERSON}\nObjet : {SUBJECT}",
    f"----- Mensaje original -----\nDe: {GATEWAY}\nPara: {PERSON}\nEnviados: Martes, 3 de Marzo 2026 9:05:11\nAsunto: {SUBJECT}",
    f"-------- Original Message --------\nSubject: {SUBJECT}\nDate: Tue, 03 Mar 2026 09:05:11 +0000\nFrom: {GATEWAY}\nReply-To: {ADDRESS}\nTo: {PERSON}",
    f"----- Original message -----\nFrom: {GATEWAY}\nTo: {PERSON}\nSubject: {SUBJECT}\nDate: Tuesday, March 3, 2026 9:05 AM",
    f"From: {GATEWAY}\nSent: Tuesday, March 3, 2026 9:05 AM\nTo: {PERSON}\nSubject: {SUBJECT}\nCc: Ana <a@example.com>",
    f"From: {GATEWAY}\n\nSent: Tuesday, March 3, 2026 9:05 AM\n\nTo: {PERSON}\n\nSubject: {SUBJECT}",
]


@pytest.mark.parametrize("attribution", ATTRIBUTIONS)
def test_no_layout_blocks_a_yes_or_makes_one(attribution):
    for quote in (
        f"{attribution}\n\n{TEXT}",
        f"{attribution}\n{marked(TEXT)}",
        marked(f"{attribution}\n\n{TEXT}", 200),
    ):
        assert read_reply(mail(f"approve\n\n{quote}"), [request()]).reason == "yes"
        assert read_reply(mail(f"{quote}\n\napprove"), [request()]).reason == "yes"
        assert read_reply(mail(quote), [request()]).reason == "empty"
