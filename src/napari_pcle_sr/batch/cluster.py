"""Connect to a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from napari_pcle_sr.core.errors import InputError, PcleError


@contextmanager
def connect_to_cluster(address: str | None) -> Iterator[Executor | None]:
    """Provide an executor on the Dask scheduler at `address`, or None if `address` is None."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client, Security
    except ImportError as error:
        raise PcleError("A cluster needs: pip install 'napari-pcle-sr[cluster]'.") from error
    if address.startswith("tls://") and not Security().get_tls_config_for_role("client")["cert"]:
        raise InputError(
            "A tls:// scheduler needs DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, __KEY and"
            " DASK_DISTRIBUTED__COMM__TLS__CA_FILE."
        )
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}.") from error
    with client:
        yield client.get_executor(pure=False)
