"""`%%caulk` and `%caulk`, for IPython and Jupyter."""

import ast
import gc
import re
import sys
import textwrap
from contextlib import suppress
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand, output_can_be_silenced
from IPython.display import display

from caulk._command import Error
from caulk._inspection import census, why
from caulk._report import Report
from caulk._session import LAST_ERROR
from caulk._watch import Watch

_USAGE = "use `%%caulk` at the top of a cell, or `%caulk`, `%caulk why EXPRESSION` or `%caulk release`"
_SESSION_KINDS = ("results", "traceback", "shell")


def _show(thing: object) -> None:
    """Not as the cell's value, which the notebook would keep."""
    display(thing)  # type: ignore[no-untyped-call,unused-ignore]


def _is_out_of_memory(error: BaseException | None) -> bool:
    message = error.args[0] if error is not None and error.args and isinstance(error.args[0], str) else ""
    return isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__ or "can't allocate memory" in message


def _compile(shell: Any, line: str, cell: str) -> tuple[Any, Any]:
    """The cell's statements, and its last expression apart, with the cell's own name and line numbers."""
    # IPython drops blank lines at the start, so a comment stands in for the magic's own line.
    source = shell.transform_cell(f"# %%caulk {line}\n{textwrap.dedent(cell)}")
    number = shell.displayhook.prompt_count
    # The name that IPython makes from this text must not be that of the same cell's earlier run.
    name = shell.compile.cache(source, number, raw_code=f"{source}# In[{number}]\n")
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=name))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    return shell.compile(tree, name, "exec"), last and shell.compile(ast.Expression(last.value), name, "eval")


def _release(shell: Any) -> None:
    for name in (*LAST_ERROR, "last_type"):
        vars(sys).pop(name, None)
    for formatter in (shell.InteractiveTB, shell.SyntaxTB):
        formatter.tb = None
    shell.last_execution_result = None

    hidden, variables = shell.user_ns_hidden, shell.user_ns
    for name in [name for name in hidden if re.fullmatch(r"_{1,3}|_\d+", name)]:
        # A variable of the same name that the user has set stays.
        if variables.get(name) is hidden.pop(name):
            variables.pop(name, None)
    shell.history_manager.output_hist.clear()
    for name in ("_", "__", "___"):
        setattr(shell.displayhook, name, "")
        if name not in variables:
            variables[name] = hidden[name] = ""
    gc.collect()


class _Magic:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.has_watched = False

    @no_var_expand
    @output_can_be_silenced
    def caulk(self, line: str, cell: str | None = None) -> object:
        """Find what keeps memory.

        %%caulk [NAME]          run the cell, and report whether memory grows and why; NAME gets the report
        %caulk                  what holds memory right now
        %caulk why EXPRESSION   what keeps this object alive, and what it keeps
        %caulk release          let go of past results and of the last traceback
        """
        __tracebackhide__ = True
        command, _, rest = line.strip().partition(" ")
        try:
            if cell is not None:
                return self._watch_cell(line.strip(), cell)
            if not command:
                _show(census())
            elif command == "why" and rest.strip():
                self._why(rest.strip())
            elif command == "release" and not rest:
                self._release()
            else:
                raise UsageError(_USAGE)
        except Error as error:
            raise UsageError(f"caulk: {error}") from None
        return None

    def _watch_cell(self, name: str, cell: str) -> object:
        __tracebackhide__ = True
        if name and not name.isidentifier():
            raise UsageError(f"%%caulk takes at most a variable's name for the report, not {name!r}")
        statements, last = _compile(self.shell, name, cell)
        spaces = self.shell.user_global_ns, self.shell.user_ns
        watch = Watch()
        try:
            with watch:
                exec(statements, *spaces)
                return eval(last, *spaces) if last else None
        finally:
            self.has_watched = True
            self._report(watch, name)

    def _report(self, watch: Watch, name: str) -> None:
        """A fault of caulk's must not replace the cell's own outcome."""
        try:
            report: Report = watch.report()
            if name:
                self.shell.user_ns[name] = report
            _show(report)
        except (Error, MemoryError) as error:
            print(f"caulk: there is no report ({error})", file=sys.stderr)

    def _why(self, expression: str) -> None:
        __tracebackhide__ = True
        # Any variable here would count as a keeper.
        box = [self.shell.ev(expression)]
        try:
            _show(why(box.pop()))
        except TypeError as error:
            raise UsageError(str(error)) from None

    def _release(self) -> None:
        before = census().tensor_bytes
        _release(self.shell)
        freed = max(0, before - census().tensor_bytes)
        print(f"caulk: let go of past results and the last traceback, which freed {freed / 1e6:,.1f} MB of tensors")

    def after_cell(self, result: Any) -> None:
        """Only now has IPython stored the cell's value or its traceback."""
        is_due = self.has_watched or _is_out_of_memory(getattr(result, "error_in_exec", None))
        self.has_watched = False
        if not is_due:
            return
        with suppress(Error, MemoryError):
            for holder in census().holders:
                if holder.advice and holder.kind in _SESSION_KINDS:
                    print(textwrap.fill(f"caulk: {holder.advice}", 120, subsequent_indent=" " * 7))


_loaded: dict[int, _Magic] = {}


def load(shell: Any) -> None:
    unload(shell)
    magic = _loaded[id(shell)] = _Magic(shell)
    shell.register_magic_function(magic.caulk, "line_cell", "caulk")
    shell.events.register("post_run_cell", magic.after_cell)


def unload(shell: Any) -> None:
    magic = _loaded.pop(id(shell), None)
    if magic:
        shell.events.unregister("post_run_cell", magic.after_cell)
        for table in shell.magics_manager.magics.values():
            table.pop("caulk", None)
