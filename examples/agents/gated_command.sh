#!/bin/sh
# A CI step that runs once, however often the job is retried. Needs the scope `refund` of docs/reference/agents.md.
gateway run --scope refund --key refund-A-1001 -- sh -c 'echo "A-1001 4200" >> refunds.log'
