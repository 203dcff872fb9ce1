from hypersweep.cli import main

main()
