"""Training against shifts in unmeasured variables, with a certificate on every answer."""
