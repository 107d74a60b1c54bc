"""`python gateway.py` is the `gateway` command. `import gateway` finds the package beside this file."""

from gateway.__main__ import main

if __name__ == "__main__":
    main()
