from jvolsim.cli import run

run()
