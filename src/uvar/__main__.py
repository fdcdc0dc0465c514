from uvar.cli.main import app

app(prog_name="uvar")
