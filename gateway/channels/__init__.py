"""How people are asked and heard. Each channel imports the flow, which knows it only as a `Channel`."""
