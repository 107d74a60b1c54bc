"""Python: propose, and wait while the gateway carries it out. Needs the scope `deploy` of docs/reference/agents.md."""

import gateway

run = gateway.propose("deploy", "Deploy version 1.4.2", {"version": "1.4.2"}, risks=["The site restarts"])
print(f"Asked by mail, as run {run.run_id}")
try:
    print("Deployed. Approved by", *gateway.wait(run).decided_by)
except gateway.NotDone as ending:
    raise SystemExit(str(ending)) from None
