"""Ask now, and act in another process hours later. Needs the scope `refund` of docs/reference/agents.md.

python claim_later.py    # Asks, and exits.
python claim_later.py    # Once it is approved: pays. After that: pays no more.
"""

import gateway

with gateway.Gateway() as approvals:
    run = approvals.find("refund", key="A-1001")
    run = run or approvals.propose("refund", "Refund order A-1001", {"cents": 4200}, key="A-1001")
    try:
        with approvals.claim(run, timeout=0) as claim:
            print(f"Paying {claim.payload['cents']} cents")
            claim.result = {"transfer": "T-77"}
    except (gateway.StillOpen, gateway.AlreadyDone, gateway.NotDone) as why_not:
        print(why_not)
