from desflow.cli import main

main()
