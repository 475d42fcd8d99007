from shapesmt.cli import main

main(prog_name="shapesmt")
