"""The rules: plans, states, checks and settings. Nothing here touches a file, a socket or the clock."""
