"""Attributions and header blocks beyond those of `clients.py`: each must let a yes through, and make none."""
# ruff: noqa: E501

import pytest

from gateway.replies import read_reply
from tests.replies.clients import GATEWAY, PERSON, mail, marked, parts, request

pytestmark = pytest.mark.promise(3)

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
    f"Op di 3 mrt 2026 om 09:05 schreef {GATEWAY}:",
    f"tir. 3. mar. 2026 kl. 09:05 skrev {GATEWAY}:",
    f"ti 3.3.2026 klo 9.05 {GATEWAY} kirjoitti:",
    f"wt., 3 mar 2026 o 09:05 {GATEWAY} napisał(a):",
    f"Wiadomość napisana przez {GATEWAY} w dniu 03.03.2026, o godz. 09:05:",
    f"út 3. 3. 2026 v 9:05 odesílatel {GATEWAY} napsal:",
    f"{GATEWAY} ezt írta (időpont: 2026. márc. 3., K, 9:05):",
    f"În mar., 3 mar. 2026 la 09:05, {GATEWAY} a scris:",
    f"{GATEWAY}, 3 Mar 2026 Sal, 09:05 tarihinde şunu yazdı:",
    f"Στις Τρί 3 Μαρ 2026 στις 9:05 π.μ., ο/η {GATEWAY} έγραψε:",
    f"3 марта 2026 г., в 09:05, {GATEWAY} написал(а):",
    f"вт, 3 бер. 2026 р. о 09:05 {GATEWAY} пише:",
    "03.03.2026 09:05, Approvals пишет:",
    f"Missatge de {GATEWAY} del dia dt., 3 de març 2026 a les 9:05:",
    f"Pada Sel, 3 Mar 2026 pukul 09.05 {GATEWAY} menulis:",
    f"Vào Th 3, 3 thg 3, 2026 vào lúc 09:05 {GATEWAY} đã viết:",
    f"\u202bבתאריך יום ג׳, 3 במרץ 2026 ב-9:05 מאת \u202aApprovals\u202c\u200f <\u202a{ADDRESS}\u202c\u200f>:\u202c",
    f"في الثلاثاء، ٣ مارس ٢٠٢٦ في ٩:٠٥ ص تمت كتابة ما يلي بواسطة {GATEWAY}:",
    f"मंगल, 3 मार्च 2026 को 9:05 am बजे {GATEWAY} ने लिखा:",
    f"ในวันที่ อ. 3 มี.ค. 2026 เวลา 09:05 {GATEWAY} เขียนว่า:",
    f"{GATEWAY} 于2026年3月3日周二 09:05写道：",
    f"在 2026年3月3日，上午9:05，{GATEWAY} 写道：",
    f"2026年3月3日(火) 9:05 {GATEWAY}:",
    f"2026/03/03 9:05、{GATEWAY}のメール:",
    f"2026년 3월 3일 (화) 오전 9:05, {GATEWAY}님이 작성:",
    f"发件人: {GATEWAY}\n发送时间: 2026年3月3日 9:05\n收件人: {PERSON}\n主题: {SUBJECT}",
    f"差出人: {GATEWAY}\n送信日時: 2026年3月3日 9:05\n宛先: {PERSON}\n件名: {SUBJECT}",
    f"보낸 사람: {GATEWAY}\n보낸 날짜: 2026년 3월 3일 화요일 오전 9:05\n받는 사람: {PERSON}\n제목: {SUBJECT}",
    f"От: {GATEWAY}\nОтправлено: вторник, 3 марта 2026 г. 9:05\nКому: {PERSON}\nТема: {SUBJECT}",
    f"Från: {GATEWAY}\nSkickat: den 3 mars 2026 09:05\nTill: {PERSON}\nÄmne: {SUBJECT}",
    f"De la: {GATEWAY}\nTrimis: marți, 3 martie 2026 09:05\nCătre: {PERSON}\nSubiect: {SUBJECT}",
    f"Από: {GATEWAY}\nΣτάλθηκε: Τρίτη, 3 Μαρτίου 2026 9:05 πμ\nΠρος: {PERSON}\nΘέμα: {SUBJECT}",
    f"מאת: {GATEWAY}\nנשלח: יום שלישי 03 מרץ 2026 09:05\nאל: {PERSON}\nנושא: {SUBJECT}",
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


@pytest.mark.parametrize(
    "line",
    [
        "Pas op 28 dec 2026 om 09:00, niet eerder:",
        f"Op di 3 mrt 2026 om 09:05 schreef {GATEWAY} niet doen:",
        f"不要发送 {GATEWAY} 于2026年3月3日周二 09:05写道：",
        f"вт, 3 мар. 2026 г. в 09:05, нет, {GATEWAY}:",
        f"Нет вт, 3 мар. 2026 г. в 09:05, {GATEWAY}:",
        f"Nee op di 3 mrt 2026 om 09:05 schreef {GATEWAY}:",
    ],
)
def test_a_remark_in_another_language_does_not_pass_for_an_attribution(line):
    assert read_reply(mail(f"approve\n\n{line}\n{marked(TEXT)}"), [request()]).verdict == "unclear"
