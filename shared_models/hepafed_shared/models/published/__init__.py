"""A published equation, which a study file gives as coefficients and no code."""
