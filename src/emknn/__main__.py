"""``python -m emknn`` is the ``emknn`` command."""

from emknn.command import main

if __name__ == "__main__":
    main()
