"""Generated tables and formulas, compared with a plain dense twin. See README.md."""
