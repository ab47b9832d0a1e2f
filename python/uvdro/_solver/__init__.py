"""The solver, from the compiled kernels up: `backend`, `distances`, `risk`, then `training`."""
