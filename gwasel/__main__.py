from gwasel.cli import main

main(prog_name="gwasel")
