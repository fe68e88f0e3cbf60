"""Runs the `factory` command from a checkout or a Ray job: python cli.py run manifest.yaml"""

from factory.commands.app import main

if __name__ == "__main__":
    main()
