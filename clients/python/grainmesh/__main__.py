"""`python -m grainmesh` is the `grainmesh` command."""

from grainmesh.cli import main

if __name__ == "__main__":
    main()
