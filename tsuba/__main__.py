"""`python -m tsuba` is the `tsuba` command."""

from tsuba.cli import main

if __name__ == "__main__":
    main()
