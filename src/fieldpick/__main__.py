from fieldpick.cli import main

main()
