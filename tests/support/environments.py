"""Real virtual environments with small packages in them."""

import io
import venv
import zipfile

from support.archives import HOPPER, wheel
from support.binaries import library


class Environment:
    def __init__(self, root):
        venv.create(root, symlinks=True)
        self.root, self.site_packages = root, next(root.glob("lib/python*/site-packages"))

    def unpack(self, wheel_file):
        zipfile.ZipFile(wheel_file).extractall(self.site_packages)

    def install(self, release, files, requires=()):
        self.unpack(io.BytesIO(wheel(f"{release}-py3-none-any.whl", files, requires)[0]))
        return self.site_packages / f"{release}.dist-info"

    def install_torch(self, code=HOPPER, cuda="'12.8'", source="open(__file__ + '.imported', 'w')"):
        files = {
            "torch/__init__.py": source.encode(),
            "torch/version.py": f"__version__ = '2.8.0'\ndebug = False\ncuda = {cuda}\n".encode(),
        }
        return self.install(
            "torch-2.8.0", files | ({"torch/lib/libtorch_cuda.so": library(code)} if code else {})
        )
