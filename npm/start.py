"""Starts the compiler that lies beside this file, in its private environment."""

import sys
from pathlib import Path

HERE = Path(__file__).parent


def start() -> None:
    sys.path.insert(0, str(HERE))
    from tsuba.diagnostics import CompileError
    from tsuba.diagnostics.render import render
    from tsuba.toolchain import environment

    try:
        environment.activate(HERE / "constraints.txt")
        from tsuba.cli import main
    except CompileError as error:
        sys.exit(render(error.diagnostic))
    except KeyboardInterrupt:
        sys.exit(130)
    main()


start()
