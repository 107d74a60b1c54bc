"""A script that mails a report, and knows nothing of the gateway. Only its server and its password have changed.

[smtp]                  # in gateway.toml, beside a scope "mail" whose executor is send_email
scope = "mail"

export SMTP_PASSWORD=$(gateway key add reports --scope mail)
python report.py 127.0.0.1:2525 you@example.org sofi@example.net
"""

import os
import smtplib
import sys
from email.message import EmailMessage

server, sender, recipient = sys.argv[1:]

mail = EmailMessage()
mail["From"] = f"Reports <{sender}>"
mail["To"] = recipient
mail["Reply-To"] = "sales@example.org"
mail["Subject"] = "This week's sales"
mail.set_content("Sales rose by 4%. The figures are attached.")
mail.add_attachment("week,sales\n1,100\n2,104\n", subtype="csv", filename="sales.csv")

with smtplib.SMTP(server) as smtp:
    smtp.login(sender, os.environ["SMTP_PASSWORD"])
    smtp.send_message(mail)
