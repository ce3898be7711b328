"""zlib, or the faster isal on the processors that it is built for."""

try:
    from isal import isal_zlib as zlib
except ImportError:
    import zlib  # type: ignore[no-redef]

ZlibError: type[Exception] = zlib.error  # type: ignore[assignment]

__all__ = ["ZlibError", "zlib"]
