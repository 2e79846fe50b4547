from talkway.cli import main

main()
