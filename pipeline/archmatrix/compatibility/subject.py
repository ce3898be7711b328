"""What a verdict is about."""

from dataclasses import dataclass, replace

from archmatrix.model.rows import Code, Part, Row


@dataclass(frozen=True, slots=True)
class Subject:
    """Code, and the facts about its package that bear on running it."""

    code: Code
    toolkit: str = ""
    platform: str = "linux-64"
    cudnn: str = ""

    @classmethod
    def of(cls, row: Row) -> "Subject":
        return cls(row.code, row.build.toolkit, row.build.platform, row.build.cudnn)

    def essence(self) -> "Subject":
        """Without counts and folders, on which no verdict depends, so that like cases are equal."""
        parts = tuple(
            replace(part, path=part.file_name, entries=())
            for part in self.code.parts
            if part.role != "main" or part.built_for != self.code.built_for
        )
        return replace(self, code=replace(self.code, parts=parts))

    def narrowed_to(self, part: Part) -> "Subject":
        # A vendor library picks its kernels by card, so any of its targets will do.
        built_for = part.targets if part.role == "bundled" else part.built_for
        code = Code(
            built_for, part.targets, part.ptx_version, (), "" if built_for else self.code.unmeasured
        )
        return Subject(code, part.toolkit or self.toolkit, self.platform)
