"""Each kernel is linked, optimised and built once, as a whole.

Numba would do all three for every function, callees included, which makes a first run five times as long.
"""

import graphlib
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler


class _Part(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a kernel."""

    _final_module: Any
    _linking_libraries: list[Any]

    def finalize(self) -> None:
        self.callees, self._linking_libraries = self._linking_libraries, []
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and b"alwaysinline" not in b"".join(function.attributes):
                function.add_function_attribute("noinline")

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._shared_module = module = self._final_module  # the one that kernels link
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        # All that Numba needs built is the variable that holds a function's environment.
        names = [variable.name for variable in module.global_variables if "NumbaEnv" in variable.name]
        self._final_module = binding.parse_assembly(
            "".join(f'@"{n}" = common global ptr null\n' for n in names)
        )
        super()._finalize_final_module()


class _Gathering(codegen.JITCodeLibrary):  # type: ignore[misc]
    """It links all that it calls, at any depth, as private copies."""

    _linking_libraries: list[Any]

    def finalize(self) -> None:
        callees: dict[Any, list[Any]] = {}
        waiting = list(self._linking_libraries)
        for library in waiting:
            if library not in callees:
                callees[library] = getattr(library, "callees", [])
                waiting += callees[library]
        # Callers come first, as the linker takes only what is called already.
        self._linking_libraries = [*graphlib.TopologicalSorter(callees).static_order()][::-1]
        codegen.JITCodeLibrary.finalize(self)

    def _optimize_final_module(self) -> None:
        # Then unused arguments are not passed, and a name that another process gave out cannot clash.
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"


class _Common(_Gathering, _Part):
    """A part that needs no other, so it can be cached."""


class _Kernel(_Gathering):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Numba's first round of passes is left out: it serves reference counting, which is off."""
        super()._optimize_final_module()
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


def _compiler(library: type) -> type:
    class Compiler(compiler.Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return Compiler


PartCompiler, CommonCompiler, KernelCompiler = map(_compiler, (_Part, _Common, _Kernel))
