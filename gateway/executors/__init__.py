"""What runs. An executor prepares the plan before it is hashed, and carries it out after the claim."""
