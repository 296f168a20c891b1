from spack.package import conflicts, depends_on, license, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Mpiq(MakefilePackage):
    """Explains hung MPI jobs: who waits for whom, and where in your code."""

    license("MIT")

    # No archive has been published, so this is for `spack dev-build` in a checkout.
    version("0.2.0")

    # It needs no MPI to build: one installation serves them all.
    depends_on("c", type="build")
    depends_on("rust@1.95:", type="build")

    conflicts("platform=darwin")

    @property
    def install_targets(self) -> "list[str]":
        return ["install", f"PREFIX={self.prefix}"]
