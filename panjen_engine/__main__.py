from panjen_engine.cli import main

main()
