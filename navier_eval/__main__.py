from navier_eval.cli import main

main()
