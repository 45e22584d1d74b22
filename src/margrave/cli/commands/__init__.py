"""One module for each command. `cli/app.py` registers its function with Typer."""
