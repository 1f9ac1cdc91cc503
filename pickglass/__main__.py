from pickglass.cli import main

main()
